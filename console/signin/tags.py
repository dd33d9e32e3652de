"""Replaces Django's `csrf_token` tag, so that no form can forget to say which tenant it was opened in."""

from django.template import Context, Library
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html

register = Library()


@register.simple_tag(takes_context=True)
def csrf_token(context: Context) -> str:
    token = CsrfTokenNode().render(context)
    if member := getattr(context.get("request"), "member", None):
        return format_html('{}<input type="hidden" name="in_tenant" value="{}">', token, member.tenant.slug)
    return token
