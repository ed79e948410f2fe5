from svmcore import train
from svmserve import summary


def test_the_summary_gives_each_classs_precision_and_recall_the_positive_class_and_the_split():
    model = train([[0], [1], [2], [8], [9]], ["stayed"] * 3 + ["churned"] * 2, kernel="linear", validation=False)
    measured = model.evaluate([[0], [0], [0], [9]], ["stayed", "stayed", "churned", "churned"])
    figures = {title: figure.value for title, figure in summary.metrics(measured).items()}
    assert (figures["Precision of churned"], figures["Recall of churned"]) == ("100.00%", "50.00%")
    assert (figures["Precision of stayed"], figures["Recall of stayed"]) == ("66.67%", "100.00%")
    assert not any("Recall" in title for title in summary.overall(measured))
    assert summary.facts(model.report)["Positive class"] == "churned"

    rows = [{"x": row % 7, "site": row % 3, "y": row % 7 > 3} for row in range(60)]
    facts = summary.facts(train(rows, target="y", group="site", kernel="linear").report)
    assert facts["Split"].startswith('group (`group` keeps the rows of each "site" together')
