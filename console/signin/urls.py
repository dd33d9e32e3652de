from django.urls import path

from console.signin.views import code, device, password, sso, tenants

urlpatterns = [
    path("login/code", code.ask, name="login_code"),
    path("login/sso", sso.leave, name="sso"),
    path("login/sso/callback", sso.come_back, name="sso_return"),
    path("password/forgot", password.forgot, name="forgot_password"),
    path("password/new", password.choose, name="new_password"),
    path("account/totp", device.set_up, name="set_up_totp"),
    path("account/totp/change", device.change, name="change_totp"),
    path("tenants", tenants.switch, name="tenants"),
]
