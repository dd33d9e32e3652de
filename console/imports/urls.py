from django.urls import path

from console.imports import views

urlpatterns = [
    path("", views.index, name="import"),
    path("<uuid:upload_id>", views.show, name="upload"),
    path("<uuid:upload_id>/choices", views.choose, name="upload_choices"),
    path("<uuid:upload_id>/start", views.start, name="upload_start"),
    path("<uuid:upload_id>/continue", views.carry_on, name="upload_continue"),
    path("<uuid:upload_id>/stop", views.stop, name="upload_stop"),
    path("<uuid:upload_id>/discard", views.discard, name="upload_discard"),
    path("<uuid:upload_id>/bad-rows.csv", views.bad_rows, name="upload_bad_rows"),
]
