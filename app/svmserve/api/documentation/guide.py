"""What /docs says before its routes, and their order. Run in this order, no example removes what a later one needs."""

INTRODUCTION = """
Train a support vector machine from your own file, and serve it. To try a route, open it and press **Execute**.

1. **Upload.** [POST /train](#/Training/train) learns a model named `example` from twelve flowers. To send a file of
   your own, change its body to `multipart/form-data`.
2. **Follow.** [GET /jobs/{id}](#/Training/get_job) shows the job's progress, and then its report.
3. **Predict.** [POST /predict](#/Scoring/predict) asks the shipped model, `iris`, about two new flowers. Set `model` to
   `example` to ask yours. [POST /explain](#/Scoring/explain) gives the reasons.
4. **Promote.** A model's first version goes live, and later ones wait for you. Train again, then
   [set the alias `live`](#/Models/set_alias) to the new version. [A rollback](#/Models/roll_back) undoes that, and
   [a canary](#/Models/set_canary) tries the version on some of the requests first.
5. **Watch.** [The monitor](#/Monitoring/monitor) says whether the rows that a model scores still look like its
   training data.

Each model also has a page with its own columns, such as [/models/iris/docs](models/iris/docs).
If the server has a key, give it under **Authorize**.
"""

SECTIONS = {
    "Training": "Steps 1 and 2: upload your data, and follow the job.",
    "Scoring": "Step 3: predict.",
    "Models": "Step 4: promote a version, or go back.",
    "Monitoring": "Step 5: notice drift, and measure the answers against labels that come later.",
    "Inspection": "Compare versions on new rows, and look inside one.",
    "Open Inference Protocol": "The same scoring, for clients of KServe, Triton and MLServer.",
    "Operations": "For load balancers and Prometheus.",
}

# A section's other routes stand between these two, in the order of their declaration.
_FIRST = (
    *("train", "get_job", "preview"),
    *("list_models", "get_model", "get_version", "set_alias", "roll_back", "set_canary", "end_canary"),
    "evaluate",
)
_LAST = ("delete_version", "delete_alias", "delete_model")


def place(section: str, operation: str) -> tuple[int, int]:
    """A key that sorts the routes into the page's order."""
    order = [*_FIRST, None, *_LAST]
    return [*SECTIONS, section].index(section), order.index(operation if operation in order else None)
