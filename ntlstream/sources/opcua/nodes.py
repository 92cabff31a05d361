"""Finds the variables that the settings list or that their folder holds, and names their tags."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from asyncua import Client, ua

from ntlstream.config.opcua import NODE_ID
from ntlstream.config.schema import Config
from ntlstream.sources.names import TagNames
from ntlstream.sources.opcua.connection import in_requests, plain, read
from ntlstream.sources.opcua.security import RefusedError
from ntlstream.stream.columns import MAX_TAGS
from ntlstream.wording import some

MAX_BROWSED = 100_000

_Attribute, _Id = ua.AttributeIds, ua.ObjectIds
_OBJECTS, _HAS_PROPERTY = ua.NodeId(_Id.ObjectsFolder), ua.NodeId(_Id.HasProperty)
_HISTORY_READ = 4  # in AccessLevel
_NUMBERS = (bool, int, float)
_TEXT = ua.NodeId(_Id.String)
_NO_NUMBERS = {ua.NodeId(number) for number in range(_Id.String, _Id.DataValue + 1)}


@dataclass(frozen=True)
class Variable:
    node: ua.NodeId
    tag: str  # as the source writes it, before `rename`
    has_history: bool
    least_interval: float  # at which the server can sample it, in ms; 0 if it is told of changes


@dataclass
class Found:
    variables: list[Variable] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # with what the settings name


async def find(client: Client, config: Config) -> Found:
    assert config.source
    settings, found = config.source.opcua, Found()
    assert settings
    namespaces = await client.get_namespace_array()
    named: dict[ua.NodeId, str] = {}
    if settings.folder:
        folder = await _folder(client, settings.folder, namespaces)
        named = await _numeric(client, await _walk(client, folder), bool(config.states))
        tag_of = TagNames(config).tag
        named = {node: name for node, name in named.items() if tag_of(name) is not None}
        if not named:
            found.problems.append(f"{settings.folder} holds no tag. Check source.opcua.folder")
    named |= await _listed(client, settings.nodes, namespaces, found.problems)
    if len(named) > MAX_TAGS:
        raise RefusedError(
            f"that would be {len(named):,} tags, and a plant has at most {MAX_TAGS:,}. Choose a "
            "smaller source.opcua.folder, or list some as in tags: [A, B]"
        )
    owners: dict[str, ua.NodeId] = {}
    for node, name in named.items():
        if (other := owners.setdefault(name, node)) != node:
            raise RefusedError(
                f'{other.to_string()} and {node.to_string()} are both named "{name}". Give each a '
                f'tag under source.opcua.nodes, as in {{A: "{node.to_string()}"}}'
            )
    levels, kept, intervals = [
        map(plain, await read(client, list(named), attribute))
        for attribute in (
            _Attribute.AccessLevel,
            _Attribute.Historizing,
            _Attribute.MinimumSamplingInterval,
        )
    ]
    for node, level, keeps, interval in zip(named, levels, kept, intervals, strict=True):
        history = bool(keeps or (level or 0) & _HISTORY_READ)
        interval = -1 if interval is None else interval
        found.variables.append(Variable(node, named[node], history, interval))
    return found


async def describe(client: Client, variables: Sequence[Variable]) -> dict[str, dict[str, str]]:
    """Each tag's `unit` and `description`, where the server has them."""
    nodes = [each.node for each in variables]
    texts = map(plain, await read(client, nodes, _Attribute.Description))
    about = {
        each.tag: {"description": text and text.Text}
        for each, text in zip(variables, texts, strict=True)
    }
    holders = {
        variable.tag: _node_of(child)
        for variable, children in zip(variables, await _children(client, nodes), strict=True)
        for child in children
        if child.BrowseName.Name == "EngineeringUnits"
    }
    units = map(plain, await read(client, list(holders.values()), _Attribute.Value))
    for tag, unit in zip(holders, units, strict=True):
        about[tag]["unit"] = unit.DisplayName.Text if isinstance(unit, ua.EUInformation) else unit
    return {
        tag: {
            key: text.strip() for key, text in own.items() if isinstance(text, str) and text.strip()
        }
        for tag, own in about.items()
    }


def _parsed(written: str, namespaces: list[str]) -> ua.NodeId | None:
    """None if the server cannot have it. A namespace's URI outlasts a change of its number."""
    parts = NODE_ID.fullmatch(written)
    assert parts
    try:
        number = namespaces.index(parts[2]) if parts[2] else int(parts[1] or 0)
        if number >= len(namespaces) or (parts[3][0] == "i" and int(parts[3][2:]) >= 2**32):
            return None
        if parts[3].startswith("s="):  # which may hold a semicolon
            return ua.NodeId(parts[3][2:], number)
        return ua.NodeId.from_string(f"ns={number};{parts[3]}")
    except (ValueError, ua.UaError):
        return None


async def _listed(
    client: Client, nodes: dict[str, str | None], namespaces: list[str], problems: list[str]
) -> dict[ua.NodeId, str]:
    ids = [_parsed(written, namespaces) or ua.NodeId() for written in nodes]
    classes = map(plain, await read(client, ids, _Attribute.NodeClass))
    names = map(plain, await read(client, ids, _Attribute.BrowseName))
    named, unknown, others = {}, [], []
    for written, node, kind, name in zip(nodes, ids, classes, names, strict=True):
        if kind is None or name is None:
            unknown.append(written)
        elif kind != ua.NodeClass.Variable:
            others.append(written)
        else:
            named[node] = nodes[written] or name.Name
    if unknown:
        problems.append(f"it has no node {some(unknown)} for this user. Check source.opcua.nodes")
    if others:
        problems.append(f"{some(others)} is no variable. A folder goes under source.opcua.folder")
    return named


async def _folder(client: Client, written: str, namespaces: list[str]) -> ua.NodeId:
    if NODE_ID.fullmatch(written):
        node = _parsed(written, namespaces)
        if node is None or plain((await read(client, [node], _Attribute.NodeClass))[0]) is None:
            raise RefusedError(f"it has no node {written}. Check source.opcua.folder")
        return node
    node, path = _OBJECTS, [name for name in written.split("/") if name]
    for name in path[path[:1] == ["Objects"] :]:
        (children,) = await _children(client, [node])
        by_name = {str(each.BrowseName.Name): _node_of(each) for each in children}
        if name not in by_name:
            raise RefusedError(
                f'it has no "{name}" there, only {some(sorted(by_name)) or "nothing"}. Check '
                "source.opcua.folder"
            )
        node = by_name[name]
    return node


async def _walk(client: Client, folder: ua.NodeId) -> dict[ua.NodeId, str]:
    """The variables below it, each with its shortest path from there.

    It leaves out properties, the standard's own nodes, and a server's `_System` and the like.
    """
    variables, seen, level = {}, {folder}, {folder: ""}
    while level:
        below = {}
        for path, children in zip(
            level.values(), await _children(client, list(level)), strict=True
        ):
            for child in sorted(children, key=lambda each: str(each.BrowseName.Name)):
                node, name = _node_of(child), str(child.BrowseName.Name)
                own = node.NamespaceIndex and not name.startswith("_")
                if own and child.ReferenceTypeId != _HAS_PROPERTY and node not in seen:
                    seen.add(node)
                    below[node] = f"{path}{name}/"
                    if child.NodeClass == ua.NodeClass.Variable:
                        variables[node] = path + name
        if len(seen) > MAX_BROWSED:
            raise RefusedError(
                f"source.opcua.folder holds over {MAX_BROWSED:,} nodes. Choose a smaller one"
            )
        level = below
    return variables


async def _numeric(
    client: Client, named: dict[ua.NodeId, str], with_text: bool
) -> dict[ua.NodeId, str]:
    """Goes by the value where there is one, as a vendor's own type may be anything."""
    values = map(plain, await read(client, list(named), _Attribute.Value))
    types = map(plain, await read(client, list(named), _Attribute.DataType))
    return {
        node: named[node]
        for node, value, kind in zip(named, values, types, strict=True)
        if isinstance(value, _NUMBERS)
        or (value is None and kind not in _NO_NUMBERS)
        or (with_text and kind == _TEXT)
    }


async def _children(client: Client, nodes: list[ua.NodeId]) -> list[list[ua.ReferenceDescription]]:
    found = []
    for some_nodes in in_requests(nodes):
        results = await _browse(client, some_nodes)
        children = [await _all_pages(client, result) for result in results]
        for node, result, own in zip(some_nodes, results, children, strict=True):
            if result.StatusCode.value == ua.StatusCodes.BadNoContinuationPoints:
                own = await _all_pages(client, (await _browse(client, [node]))[0])
            found.append(own)
    return found


async def _browse(client: Client, nodes: list[ua.NodeId]) -> list[ua.BrowseResult]:
    asked = ua.BrowseParameters()
    asked.View.Timestamp = ua.get_win_epoch()
    asked.NodesToBrowse = [
        ua.BrowseDescription(
            NodeId=node,
            BrowseDirection=ua.BrowseDirection.Forward,
            ReferenceTypeId=ua.NodeId(_Id.HierarchicalReferences),
            IncludeSubtypes=True,
            NodeClassMask=ua.NodeClass.Object | ua.NodeClass.Variable,
            ResultMask=ua.BrowseResultMask.All,
        )
        for node in nodes
    ]
    return list(await client.uaclient.browse(asked))


async def _all_pages(client: Client, result: ua.BrowseResult) -> list[ua.ReferenceDescription]:
    references = list(result.References or [])
    while result.ContinuationPoint and len(references) <= MAX_BROWSED:
        asked = ua.BrowseNextParameters(False, [result.ContinuationPoint])
        (result,) = await client.uaclient.browse_next(asked)
        references += result.References or []
    return references


def _node_of(reference: ua.ReferenceDescription) -> ua.NodeId:
    return ua.NodeId(reference.NodeId.Identifier, reference.NodeId.NamespaceIndex)
