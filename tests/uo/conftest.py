import pytest

import semel
import semel_uo
from semel.link import protocol
from semel_uo import Atlas
from tests.link.support import TOKEN, Rig
from tests.support.waiting import eventually
from tests.uo.site import Site

REGIONS = """<?xml version="1.0" encoding="utf-8"?>
<ServerRegions>
  <Facet name="Felucca">
    <region name="Oakford">
      <rect x="100" y=" 100" width="100" height="100" />
      <region>
        <rect x="110" y="110" width="20" height="20" />
        <region type="Altar"><rect x="190" y="190" width="20" height="20" /></region>
      </region>
      <region name="Café of Oakford"><rect x1="150" y1="150" x2="160" y2="160" /></region>
    </region>
    <region name="Old Gate" priority="60"><rect x="100" y="100" width="5" height="5" /></region>
    <region priority="90"><rect x="0" y="0" width="120" height="120" /></region>
  </Facet>
  <Facet name="TerMur">
    <region name="Oakford"><rect x="0" y="0" width="10" height="10" /></region>
  </Facet>
</ServerRegions>
"""
LANDMARKS = """<places><parent name="Ter Mur">
  <parent name="Towns"><child name="Well" x="1" y=" 2" z="-3" /></parent>
  <child name="Well" x="4" y="5" />
</parent></places>
"""
ENTRIES = [
    "direwolf:MX=1:OBJ=DireWolf/hue/5:MX=2:OBJ=DIREWOLF:MX=1",
    "SET,0x40000001/Running/True:MX=1:OBJ=goto/2:MX=1:OBJ=:MX=1",
    "Imp,3:MX=1:OBJ=#XY,1,2 ; monkey:MX=1:OBJ=Ernest:MX=1:OBJ=trapdoorspider:MX=1",
    "FrostScroll:MX=1:OBJ=CaveTele:MX=1:OBJ=bookofdoom:MX=1:OBJ=HarpyNest:MX=1:OBJ={RND,1,2}",
    "",
]


@pytest.fixture
def servuo(tmp_path):
    """A made-up world, in the layout of a ServUO folder."""
    points = "".join(f"<Points><Objects2>{entry}</Objects2></Points>" for entry in ENTRIES)
    for name, text in {
        "Data/Regions.xml": REGIONS,
        "Data/Locations/termur.xml": LANDMARKS,
        "Spawns/felucca.xml": f"<Spawns>{points}</Spawns>",
        "Spawns/._felucca.xml": "what macOS leaves behind",
        "RevampedSpawns/old/Cave.XML": "<Spawns><Points><Objects>orc=2:ettin=1</Objects></Points>"
        "</Spawns>",
    }.items():
        path = tmp_path / "servuo" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return tmp_path / "servuo"


@pytest.fixture
def app(sqlite_url):
    app = semel.App("site", url=sqlite_url)
    app.include(semel_uo.module)
    return app


@pytest.fixture
async def site(app, servuo, monkeypatch, capsys):
    monkeypatch.setattr(protocol, "PAIRING_SECONDS", 100)
    async with Rig().open() as rig:
        monkeypatch.setenv("SEMEL_LINK_URL", rig.url)
        monkeypatch.setenv("SEMEL_LINK_TOKEN", TOKEN)
        boot_id = await rig.boot()
        async with app:
            await eventually(lambda: app.get("semel.event.uo.server.hello", boot_id))
            yield Site(rig, app, Atlas.load(servuo), capsys)
