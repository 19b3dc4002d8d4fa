"""`teamtree mcp`."""

from teamtree.errors import BadInput


def mcp() -> None:
    """Serve conflicts, merge, run, status and send to an editor's agent, as MCP tools over stdio."""
    try:
        from teamtree.server.serving import serve
    except ModuleNotFoundError as error:
        hint = "In teamtree's clone, run `uv tool install --force '.[mcp]'`."
        raise BadInput(f"`teamtree mcp` needs the package {error.name}.", hint) from None
    serve()
