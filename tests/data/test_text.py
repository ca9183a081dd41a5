import numpy as np
import pytest

from support.clouds import as_text, random_cloud

CLOUD = random_cloud()
SPACED, COMMAS, SEMICOLONS = (as_text(CLOUD, separator) for separator in " ,;")


def rows(template):
    return "".join(template.format(*point, i=index) + "\n" for index, point in enumerate(CLOUD))


SAME_CLOUD = {
    "spaces": SPACED,
    "aligned": rows("  {:10.3f}\t{:10.3f}  {:.6e} "),
    "commas and spaces": as_text(CLOUD, ", "),
    "tabs": as_text(CLOUD, "\t"),
    "bars": as_text(CLOUD, "|"),
    "windows": "\ufeff" + SEMICOLONS.replace("\n", "\r\n"),
    "old mac": COMMAS.replace("\n", "\r"),
    "no last line end": COMMAS.rstrip(),
    "decimal commas": "X;Y;Z\n" + SEMICOLONS.replace(".", ","),
    "decimal commas between spaces": SPACED.replace(".", ","),
    "quoted": '"x","y","z"\n' + rows('"{}","{}","{}"'),
    "quoted decimal commas": rows('"{}","{}","{}"').replace(".", ","),
    "count line": "20\n" + rows("{} {} {} -1024 255 0 0"),
    "two scans": "8\n" + as_text(CLOUD[:8]) + "12\n" + as_text(CLOUD[8:]),
    "titles": "Scan 12 of 2024,,\nsep=,\n,,\nx,y,z\nm,m,m\n" + COMMAS + ",,\n\n",
    "units row": "x,y,z\n-,-,-\n" + COMMAS,
    "comments": "# made by scanner 3\n" + SPACED.replace("\n", " # ok\n# more\n\n", 2),
    "cloudcompare": "//X,Y,Z,Scalar field\n20\n" + rows("{},{},{},7"),
    "numpy header": "# z y x\n" + rows("{2},{1},{0}"),
    "units": "Z (m) Y (m) X (m)\n" + rows("{2} {1} {0}"),
    "survey": "Point,Northing,Easting,Elevation,Code\n" + rows('{i},{1},{0},{2},"kerb, top"'),
    "unknown names": "a,b,c\n" + COMMAS,
    "text columns": rows("P{i} {} {} {} ground"),
    "trailing separators": "x;y;z;\n" + rows("{};{};{};"),
    "empty first column": ",x,y,z\n" + rows(",{},{},{}"),
    "pandas index": ",x,y,z\n" + rows("{i},{},{},{}"),
    "pandas default names": ",0,1,2\n" + rows("{i},{},{},{}"),
    "repeated header": "x,y,z\n" + as_text(CLOUD[:8], ",") + "x,y,z\n" + as_text(CLOUD[8:], ","),
    "gaps in another column": "x,y,z,intensity\n" + rows("{},{},{},5").replace(",5\n", ",\n", 3),
    "legacy encoding": ("x;y;z;Höhe\n" + rows("{};{};{};grün")).encode("cp1252"),
}


@pytest.mark.parametrize("form", SAME_CLOUD)
def test_one_cloud_in_every_form(read, form):
    np.testing.assert_array_equal(read("cloud.txt", SAME_CLOUD[form]), CLOUD)


@pytest.mark.parametrize("marker", ["nan", "NaN", "", "NA", "#N/A", "-nan(ind)", "1.#QNAN"])
@pytest.mark.parametrize("first", [False, True])
def test_missing_returns_are_dropped_and_counted(read, caplog, marker, first):
    missing = f"{marker},{marker},1\n" * 50
    np.testing.assert_array_equal(read("scan.csv", missing + COMMAS if first else COMMAS + missing, points=20), CLOUD)
    assert "dropped 50 NaN points" in caplog.text


@pytest.mark.parametrize("header", ["", "x,y\n", "u,v\n"])
def test_flat_points(read, header):
    np.testing.assert_array_equal(read("flat.csv", header + rows("{},{}")), CLOUD[:, :2])


def test_flat_points_with_other_columns(read):
    np.testing.assert_array_equal(read("flat.csv", "id,x,y,label\n" + rows("{i},{},{},3")), CLOUD[:, :2])


@pytest.mark.parametrize("line", ["5.000.000,25;1,5;2", "5 000 000,25;1,5;2", '"5,000,000.25",1.5,2'])
def test_grouped_thousands(read, line):
    assert read("survey.csv", f"{line}\n" * 3, scaling="none", columns="xyz")[0].tolist() == [5_000_000, 1.5, 2]


def test_columns_by_name_and_position(read):
    content = "a,b,c,Return Strength\n" + rows("{},{},{},{i}")
    expected = np.column_stack([CLOUD, range(20)])
    np.testing.assert_array_equal(read("scan.csv", content, columns="a,b,c,return strength"), expected)
    np.testing.assert_array_equal(read("scan.txt", rows("{i} {} {} {}"), columns="1,2,3"), CLOUD)


BAD = {
    "header alone": ("x,y,z\n", "no points"),
    "prose": ("These are the scans of 2024.\n", "no points"),
    "transposed": (as_text(CLOUD.T), "transpose"),
    "one long row": ("1.5," * 2000, "each line should be one point"),
    "one endless line": ("1" * 200_000, "each line should be one point"),
    "one column": ("1\n2\n3\n", "no points"),
    "word": (SPACED + "1 two 3\n" + SPACED, "line 21: 'two' is not a number"),
    "word in the first row": ("one 2 3\n" + SPACED, "line 1: 'one' is not a number"),
    "short row": (SPACED + "1 2\n" + SPACED, "line 21 has 2 values, not 3"),
    "long row": (COMMAS + "1,2,3,4\n", "line 21 has 4 values, not 3"),
    "cut row": (SPACED + "1.5 2", "truncated"),
    "cut after a separator": (COMMAS + "1.5,2,", "truncated"),
    "short of its count": ("21\n" + SPACED, "truncated: the count line claims 21"),
    "billions": ("4000000000\n" + SPACED, "claims 4,000,000,000"),
    "infinite": (SPACED + "inf 0 0\n", "point 20 is infinite"),
    "index or coordinate": (rows("{i} {} {} {}"), "first column counts the rows"),
    "unknown third column": ("x,y,depth\n" + COMMAS, "no column 'z'"),
    "degrees": ("lon,lat,alt\n" + COMMAS, "no column 'x'"),
    "header too short": ("x y z\n" + rows("{i} {} {} {}"), "names 3 columns, but the rows have 4"),
    "thousands or decimals": ("1,234\t12\t999\n" * 3, "decimals or thousands"),
    "utf-16": (COMMAS.encode("utf-16"), "save it as UTF-8"),
}


@pytest.mark.parametrize("form", BAD)
def test_faults_name_the_file_and_the_cause(read, form):
    content, cause = BAD[form]
    with pytest.raises(ValueError, match=f"cloud.txt: .*{cause}"):
        read("cloud.txt", content)
