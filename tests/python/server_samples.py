"""Tools, a schema and pictures for requests to the server."""

import base64
import io
from typing import Literal

import pydantic
from PIL import Image

# A retry on the tiny Qwen3.5 resumes from the checkpoint before its empty reasoning.
EMPTY_REASONING_TOKENS = 6
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "maxLength": 8},
                "days": {"type": "integer", "minimum": 1, "maximum": 9},
            },
            "required": ["city", "days"],
        },
    },
}
CLOCK = {
    "type": "function",
    "function": {"name": "clock", "parameters": {"type": "object", "properties": {}}},
}
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo", "days": 2}}\n</tool_call>'


class Ticket(pydantic.BaseModel):
    code: str = pydantic.Field(pattern=r"^\d{3}-\d{2}$")
    kind: Literal["bug", "wish"]
    rank: int | None = pydantic.Field(ge=1, le=5)


def picture(colour, size=(64, 64)):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    return {"type": "image_url", "image_url": {"url": url, "detail": "auto"}}
