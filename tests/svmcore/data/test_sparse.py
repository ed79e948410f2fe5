import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import StandardScaler, normalize

from svmcore.data import Limits
from svmcore.errors import InputError, LimitError
from svmcore.preprocessing import Encoder, Sparse
from svmcore.readers import read_table
from svmcore.schema import Schema, labelled


def fitted(source, **options):
    return Encoder.fit(read_table(source), **options)


def test_index_base_and_width_belong_to_the_model():
    encoder = fitted(b"1 0:2 2:5\n-1 1:1\n", scale=False)
    np.testing.assert_array_equal(encoder.encode(b"1 2:5\n").X, [[0, 0, 5]])
    np.testing.assert_array_equal(encoder.encode(b"1 1:5\n").X, [[0, 5, 0]])
    with pytest.raises(InputError, match="line 2 has index 0"):
        fitted(b"1 1:2\n-1 2:1\n").encode(b"1 1:1\n1 0:5\n")


def test_a_label_alone_is_a_row_of_zeros():
    encoder = fitted(b"1 1:2 2:5\n-1\n1 1:1 2:1\n", scale=False)
    encoded = encoder.encode(b"1\n-1\n")
    np.testing.assert_array_equal(encoded.X, np.zeros((2, 2)))
    assert encoded.empty == ()


def test_comments_query_ids_and_any_order_of_indices_are_read():
    table = read_table(b"# made by hand\n+1 qid:3 3:1.5 1:2 # first\n\n-1\t2:1e1 \n")
    np.testing.assert_array_equal(table.matrix.toarray(), [[2, 0, 1.5], [0, 10, 0]])
    assert labelled(table).y.tolist() == [1, -1]


@pytest.mark.parametrize("line", ["1 2:1 1:4 2:3", "1 x:1", "1 2:", "1 -2:1", "1 2:nan", "1 2:1e999", "1 2", "1 1:2:3"])
def test_a_repeated_or_malformed_index_is_an_error_with_the_line(line):
    with pytest.raises(InputError, match=r"^line 3\b"):
        read_table(f"1 1:1 2:1\n\n{line}\n1 2:2\n".encode())


def test_a_huge_index_is_past_the_limit():
    with pytest.raises(LimitError, match="columns"):
        read_table(b"1 1:1 99999999999:1\n")
    with pytest.raises(LimitError, match="rows"):
        read_table(b"1 1:1\n" * 3, limits=Limits(rows=2))


def test_indices_past_the_model_are_ignored_with_a_warning_or_spill_into_one_output():
    line = b"1 1:2 7:3 9:4\n"
    encoded = Encoder(Schema(2, index_base=1), [Sparse(2, np.empty(0, int), np.empty(0))]).encode(line)
    assert encoded.X.toarray().tolist() == [[2, 0]]
    assert encoded.warnings == ("line 1: indices past the model's last, 2, were ignored",)
    spilling = Encoder(Schema(2, index_base=1), [Sparse(2, np.empty(0, int), np.empty(0), spill=True)])
    assert spilling.encode(line).X.toarray().tolist() == [[2, 0, 5]]
    assert spilling.encode(b"1 1:2\n").X.toarray().tolist() == [[2, 0, 0]]


def test_a_narrow_full_file_is_standardised(data):
    X, y = load_svmlight_file(data / "svmguide1")
    found = labelled(read_table(data / "svmguide1"))
    encoded = Encoder.fit(found.table).encode(found.table).X
    np.testing.assert_allclose(encoded, StandardScaler().fit_transform(X.toarray()), atol=1e-10)
    np.testing.assert_array_equal(found.y, y)


def test_a_test_file_may_be_narrower_than_the_training_file(data):
    expected, _ = load_svmlight_file(data / "a9a.t", n_features=123)
    assert (expected != fitted(data / "a9a").encode(data / "a9a.t").X).nnz == 0


@pytest.mark.parametrize("width", [300, 200_000])
@pytest.mark.parametrize("weigh", [normalize, np.ceil], ids=["tf-idf", "counts"])
def test_word_features_stay_as_they_are_and_are_never_made_dense(width, weigh):
    X = sparse.random(2000, width, density=10 / width, format="csr", rng=0) * 9
    X = normalize(X) if weigh is normalize else X.ceil()
    tracemalloc.start()
    encoded = fitted(X).encode(X).X
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (encoded != X).nnz == 0
    assert peak < 2_000_000


def test_measurements_among_sparse_flags_are_scaled_and_zeros_stay():
    random = np.random.default_rng(0)
    dense = np.c_[random.normal(3000, 300, 200), np.eye(200)[:, :1] * 50, random.random((200, 40)) < 0.05]
    encoder = fitted(sparse.csr_array(dense))
    encoded = encoder.encode(sparse.csr_array(dense)).X
    np.testing.assert_allclose(encoded.toarray(), dense / np.r_[dense[:, 0].std(), 50, np.ones(40)])
    assert encoded.nnz == np.count_nonzero(dense)
    assert encoder.decode(encoded[:1])[0]["values"][:2] == pytest.approx(dense[0, :2])


@pytest.mark.parametrize("density", [0.1, 0.9])
def test_dense_sparse_and_json_rows_encode_alike(density):
    X = sparse.random(30, 12, density=density, format="csr", rng=1) * 500
    encoder = fitted(X)
    forms = [{"indices": row.indices.tolist()[::-1], "values": row.data.tolist()[::-1]} for row in X]
    expected = sparse.csr_matrix(encoder.encode(X).X).toarray()
    for rows in (X.toarray(), X.toarray().tolist(), forms, X.tocoo()):
        np.testing.assert_array_equal(sparse.csr_matrix(encoder.encode(rows).X).toarray(), expected)


@pytest.mark.parametrize(
    ("indices", "values", "message"),
    [
        ([0, 0], [1, 2], "repeated"),
        ([3], [1], "from 0 to 2, got 3"),
        ([-1], [1], "got -1"),
        ([0.5], [1], "got 0.5"),
        ([0], ["a"], 'got "a"'),
        ([0], [10**400], "finite"),
        ([0], [float("nan")], "finite"),
        ([0, 1], [1], "one length"),
    ],
)
def test_a_bad_sparse_row_is_named(indices, values, message):
    with pytest.raises(InputError, match=f"^row 1.*{message}"):
        fitted(np.eye(3)).encode([{"indices": [], "values": []}, {"indices": indices, "values": values}])
