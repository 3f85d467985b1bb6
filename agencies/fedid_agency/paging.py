"""Page sizes and page tokens."""

import re

from fedid.errors import FedidError, Reason

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000


def validate_page_size(page_size: int) -> int:
    if page_size > MAX_PAGE_SIZE:
        message = f"page_size is at most {MAX_PAGE_SIZE:,}. This request has {page_size:,}."
        raise FedidError(Reason.LIMIT_EXCEEDED, message, "page_size")
    return page_size


def parse_token_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise FedidError(
            Reason.FIELD_INVALID, "page_token must be a response's next_page_token.", "page_token"
        )
    return int(text)
