import svmcore


def test_a_canary_from_shadow_to_rollback(anywhere, fruit):
    svmcore.train(fruit, target="kind", kernel="linear", validation=False).save("m.safetensors")
    for _ in range(2):
        anywhere("upload", "m.safetensors", "-m", "m")
    assert "no canary yet" in anywhere("canary", "-m", "m", "--share", "0.1", status=2).err
    assert "version 2 is a shadow" in anywhere("canary", "-m", "m", "-v", "2", "--share", "0").out
    assert "from 0" in anywhere("canary", "-m", "m", "--share", "10", status=1).err
    anywhere("canary", "-m", "m", "--share", "0.5")
    assert anywhere("canary", "-m", "m").out == "m version 2 answers 50% of the requests for live, version 1 the rest\n"
    assert anywhere("models", "-m", "m").out.count("canary (50%)") == 2
    assert anywhere("rollback", "-m", "m").out == "m version 2 is no longer the canary\nm version 1 is live\n"
    anywhere("canary", "-m", "m", "-v", "2", "--share", "1")
    assert "has no canary" in anywhere("canary", "-m", "m", "--end").out
