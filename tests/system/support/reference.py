"""Prints docs/reference/elements.md from the elements that GStreamer finds."""

import gi

gi.require_version("Gst", "1.0")
from gi.repository import GObject, Gst  # noqa: E402


def is_ours(gtype):
    return not gtype.name.startswith(("GstObject", "GstElement", "GstBase", "GstPush"))


def describe(spec, element):
    kind = spec.value_type.name.removeprefix("g").replace("chararray", "string")
    if spec.value_type.is_a(GObject.TYPE_ENUM):
        choices = type(element.get_property(spec.name)).__enum_values__.values()
        kind = ", ".join(f"`{choice.value_nick}`" for choice in choices)
    default = "read-only"
    if spec.flags & GObject.ParamFlags.WRITABLE:
        value = element.get_property(spec.name)
        text = getattr(value, "value_nick", str(value).lower() if kind == "boolean" else value)
        default = "" if value is None else f"`{text}`"
    return f"| `{spec.name}` | {kind} | {default} | {spec.blurb.replace('|', '&#124;')} |"


def signals(gtype):
    own = GObject.signal_list_names(gtype) if is_ours(gtype) else None
    return [] if own is None else [*signals(gtype.parent), *own]


def section(factory):
    element = factory.create()
    yield f"\n## {factory.get_name()}\n\n{factory.get_metadata('description')}.\n"
    for pad in sorted(element.get_pad_template_list(), key=lambda pad: pad.name_template):
        caps = pad.get_caps()
        names = dict.fromkeys(caps.get_structure(i).get_name() for i in range(caps.get_size()))
        media = ", ".join(f"`{name}`" for name in names) or "anything"
        yield f"- Pad `{pad.name_template}`: {media}"
    stats = element.props.stats
    counters = map(stats.nth_field_name, range(stats.n_fields()))
    yield "- Counters: " + ", ".join(f"`{name}`" for name in counters)
    if names := sorted(signals(element.__gtype__)):
        yield "- Signals: " + ", ".join(f"`{name}`" for name in names)
    yield "\n| Property | Type | Default | Meaning |\n|---|---|---|---|"
    for spec in sorted(element.list_properties(), key=lambda spec: spec.name):
        if is_ours(spec.owner_type):
            yield describe(spec, element)


Gst.init([])
print(
    "# Element reference\n\n`./dev reference` writes this page from the elements. Do not edit it."
)
plugins = ("daqiri", "daqiris3", "daqirizmq")
features = [Gst.Registry.get().get_feature_list_by_plugin(name) for name in plugins]
factories = (one for plugin in features for one in plugin if isinstance(one, Gst.ElementFactory))
for factory in sorted(factories, key=Gst.Object.get_name):
    print(*section(factory), sep="\n")
