import pytest

import semel
from semel_uo import Atlas, files


def test_only_named_regions_are_listed_each_with_its_facet(servuo):
    assert [(region.id, region.parent) for region in Atlas.load(servuo).regions] == [
        ("Felucca/Oakford", None),
        ("Felucca/Café of Oakford", "Oakford"),
        ("Felucca/Old Gate", None),
        ("TerMur/Oakford", None),
    ]


@pytest.mark.parametrize(
    ("spot", "name"),
    [
        pytest.param(("Felucca", 115, 115), "Oakford", id="nameless, inside the town"),
        pytest.param(("Felucca", 205, 205), "Oakford", id="nameless, jutting out of it"),
        pytest.param(("Felucca", 150, 159), "Café of Oakford", id="the inner wins"),
        pytest.param(("Felucca", 160, 159), "Oakford", id="the far edge is outside"),
        pytest.param(("Felucca", 101, 101), "Old Gate", id="priority wins"),
        pytest.param(("Felucca", 5, 5), None, id="nameless, in the wilds"),
        pytest.param(("TerMur", 115, 115), None, id="another facet"),
    ],
)
def test_a_spot_goes_by_the_nearest_named_region(servuo, spot, name):
    region = Atlas.load(servuo).region_at(*spot)
    assert (region and region.name) == name


def test_landmarks_of_one_name_differ_by_their_groups(servuo):
    assert [(found.id, found.x, found.y, found.z) for found in Atlas.load(servuo).landmarks] == [
        ("TerMur/Towns/Well", 1, 2, -3),
        ("TerMur/Well", 4, 5, 0),
    ]


def test_creatures_are_listed_once_without_directives_and_items(servuo):
    names = [creature.name for creature in Atlas.load(str(servuo)).creatures]
    assert names == ["DireWolf", "Ernest", "ettin", "Imp", "monkey", "orc", "trapdoorspider"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_files_saved_on_windows_read_the_same(servuo, encoding):
    before, path = Atlas.load(servuo), servuo / "Data/Regions.xml"
    text = path.read_text("utf-8").replace("utf-8", encoding.removesuffix("-sig"))
    path.write_text(text, encoding, newline="\r\n")
    assert Atlas.load(servuo) == before


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("Data/Regions.xml", "</ServerRegions>", "", "not well-formed XML.* line 19"),
        ("Data/Regions.xml", "utf-8", "klingon", "unknown encoding"),
        ("Data/Regions.xml", "ServerRegions", "places", "its root is 'places'"),
        ("Data/Regions.xml", 'x1="150"', 'x1="1,5"', "x1 of 'Felucca/Café of Oakford' is '1,5'"),
        ("Data/Regions.xml", ' name="TerMur"', "", "<Facet> in the file has no name"),
        ("Data/Regions.xml", "<region>", "<region>" * 41 + "</region>" * 40, "32 deep"),
        ("Data/Locations/termur.xml", ' y="5"', "", "'TerMur/Well' has no y"),
        ("Spawns/felucca.xml", "Imp", "Imp & co", "not well-formed XML.* line 1"),
    ],
)
def test_a_fault_is_named_with_its_file(servuo, name, old, new, cause):
    path = servuo / name
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(semel.InvalidInput, match=f"{name}: .*{cause}"):
        Atlas.load(servuo)


def test_another_folder_an_empty_file_and_a_huge_one_are_refused(servuo, monkeypatch):
    (servuo / "Spawns/felucca.xml").write_text("")
    with pytest.raises(semel.InvalidInput, match=r"felucca\.xml: it is empty"):
        Atlas.load(servuo)
    with pytest.raises(semel.InvalidInput, match="Data is no ServUO folder"):
        Atlas.load(servuo / "Data")
    with pytest.raises(semel.InvalidInput, match="~mistyped-ServUO is no ServUO folder"):
        Atlas.load("~mistyped-ServUO")
    monkeypatch.setattr(files, "FILE_BYTES", 100)
    with pytest.raises(semel.InvalidInput, match="over the limit of 100 bytes"):
        Atlas.load(servuo)
