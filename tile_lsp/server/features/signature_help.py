"""The signature of the TileLang call that the cursor is in."""

from lsprotocol import types

from tile_lsp.server.api import Api, open_call
from tile_lsp.server.app import Server
from tile_lsp.server.markdown import prose

OPTIONS = types.SignatureHelpOptions(trigger_characters=["(", ","], retrigger_characters=["="])


def signature_help(ls: Server, params: types.SignatureHelpParams) -> types.SignatureHelp | None:
    document = ls.open_document(params.text_document.uri)
    if document is None or not (api := Api(document.text)):
        return None
    call = open_call(document.text_before(params.position))
    entry = api.entry(call.callee) if call else None
    if call is None or entry is None or (parameters := entry.help.parameters) is None:
        return None
    active = call.parameter(parameters)
    signature = types.SignatureInformation(
        label=entry.signature,
        documentation=types.MarkupContent(kind=types.MarkupKind.Markdown, value=prose(entry.help.text)),
        parameters=[types.ParameterInformation(label=parameter) for parameter in parameters],
    )
    return types.SignatureHelp(
        signatures=[signature], active_signature=0, active_parameter=len(parameters) if active is None else active
    )
