from typing import Generic, TypeVar

from pydantic import BaseModel, Field

T = TypeVar("T")


class Paging(BaseModel):
    limit: int = Field(100, ge=1, le=500)
    cursor: str | None = Field(None, description="The `next` of the page before.")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None
