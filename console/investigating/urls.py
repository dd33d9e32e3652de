from django.urls import path

from console.investigating import runs

urlpatterns = [
    path("runs", runs.index, name="runs"),
    path("runs/<uuid:run_id>", runs.show, name="run"),
]
