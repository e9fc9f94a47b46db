"""The hover: what the worker knows of the place, then the help for a `T.*` name."""

from lsprotocol import types

from tile_lsp.server.answers import OUR_BUG
from tile_lsp.server.api import Api
from tile_lsp.server.app import Server
from tile_lsp.server.markdown import fenced, paragraphs, prose, sections


async def hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    while True:
        document = ls.open_document(uri)
        if document is None:
            return None
        line, column = document.locate(params.position)
        answer = await ls.scheduler.ask(uri, "hover", str, line, column, if_failed=f"No preview. {OUR_BUG}")
        # After another edit, the client's position may mean another column.
        if ls.open_document(uri) is document:
            break
    entry = Api(document.text).entry_at(document.line(line), column)
    # The help comes first, or the signature would read as more of the generated code.
    about_name = paragraphs(prose(entry.help.text), fenced(entry.signature, "python")) if entry else None
    text = sections(answer[1] if answer else None, about_name)
    return types.Hover(contents=types.MarkupContent(kind=types.MarkupKind.Markdown, value=text)) if text else None
