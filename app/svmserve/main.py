"""The ASGI application. `svmserve serve` runs it, and so can `uvicorn svmserve.main:app`, without a training worker."""

from importlib.metadata import version

from fastapi import Depends
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from svmserve.api import inspection, models, monitoring, operations, preview, scoring, training, v2
from svmserve.api.documentation import model_document
from svmserve.api.documentation.page import serve_pages
from svmserve.api.gateway import Gateway, answer_error
from svmserve.api.query import refuse_unknown_parameters
from svmserve.api.service import Service
from svmserve.console import routes as console
from svmserve.logs import configure_logging
from svmserve.settings import Settings


def create_app(settings: Settings) -> Gateway:
    configure_logging(settings.log_level)
    service = Service(settings)
    api = Gateway(
        service,
        console.refusal_page,
        title="svmserve",
        version=version("svmserve"),
        lifespan=service.running,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys((Exception, HTTPException, RequestValidationError), answer_error),
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
    )
    api.include_scoring(scoring.router)
    for router in (
        training.router,
        preview.router,
        inspection.router,
        models.router,
        monitoring.router,
        v2.router,
        model_document.router,
    ):
        api.include_router(router, dependencies=[Depends(refuse_unknown_parameters)])
    api.include_scoring(v2.inference)
    api.include_router(operations.router)
    api.include_router(console.router, include_in_schema=False)
    serve_pages(api)
    return api


app = create_app(Settings())
