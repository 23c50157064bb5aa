import gzip
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv

import pointop
from flows import circle, ellipsoid, solved
from pointop.data.assembly import Selection
from pointop.data.case_table import read_case_table
from pointop.data.survey import survey
from pointop.layering import as_layer, complete
from sizes import TINY, TINY_FLAGS


def read(*paths, **options):
    return Selection(tuple(map(Path, paths)), **options)()


@pytest.fixture
def body():
    return solved(ellipsoid((1, 0.4, 0.3), 8), 10.0)


def gzipped(path):
    Path(f"{path}.gz").write_bytes(gzip.compress(Path(path).read_bytes()))
    return f"{path}.gz"


@pytest.mark.parametrize("name", ["a.vtp", "a.vtu", "a.vtk", "ascii.vtk", "a.vtm", "A.VTP", "a.vtp.gz", "a.npz"])
def test_every_format_gives_the_same_case(body, name):
    path = Path(name.lower().removesuffix(".gz"))
    if path.suffix == ".npz":
        np.savez(path, points=body.points, faces=body.regular_faces, **body.cell_data)
    else:
        mesh = {".vtu": body.cast_to_unstructured_grid(), ".vtm": pv.MultiBlock({"wall": body})}.get(path.suffix, body)
        mesh.save(path, binary="ascii" not in name)
    case = read(gzipped(path) if name.endswith(".gz") else path.rename(name))
    np.testing.assert_allclose(case.surface.sites("cell").positions, body.cell_centers().points, atol=1e-6)
    for field in ("p", "wallShearStress"):
        np.testing.assert_allclose(case.fields[field].values.squeeze(), body[field], rtol=1e-5)
        assert case.fields[field].location == "cell"


@pytest.mark.parametrize(
    "name", ["a.stl", "ascii.stl", "a.obj", "a.ply", "a.stl.gz", "a.obj.gz", "a.ply.gz", "a.1.5.stl"]
)
def test_bare_geometry(name):
    mesh, plain = ellipsoid(), name.removesuffix(".gz")
    mesh.save(plain, binary="ascii" not in name)
    case = read(gzipped(plain) if name != plain else name)
    assert (case.surface.area, case.fields) == (pytest.approx(mesh.area, rel=1e-5), {})


def test_cell_data_wins_over_point_data_and_loose_cells_do_not_shift_it(body):
    mesh = pv.PolyData(body.points, faces=body.faces, verts=[1, 0], lines=[2, 0, 1])
    mesh.cell_data["p"], mesh.point_data["p"], mesh.point_data["t"] = np.r_[7, 7, body["p"]], *body.points.T[:2]
    mesh.save("a.vtp")
    case = read("a.vtp")
    np.testing.assert_allclose(case.fields["p"].values[:, 0], body["p"], rtol=1e-6)
    assert case.fields["t"].location == "point"
    assert "1 cells that are loose points" in case.notes[0] and case.surface.lines.tolist() == [[0, 1]]


def test_2d_data_in_3d_files_has_lines_as_its_surface_and_cells_as_its_volume():
    points, edges = circle(40)
    pv.PolyData(np.c_[points, np.full(40, 0.5)], lines=np.r_[41, np.arange(40), 0]).save("wall.vtp")
    grid = pv.Plane(center=(0, 0, 0.5), i_size=6, j_size=6).cast_to_unstructured_grid()
    grid.point_data["p"] = grid.points[:, 0]
    grid.save("domain.vtu")
    np.savez("graph.npz", points=points, edges=np.r_[edges, edges[:, ::-1]], speed=np.float32(30.1))
    case, graph = read("wall.vtp", "domain.vtu"), read("graph.npz")
    assert case.surface.area == pytest.approx(graph.surface.area) == pytest.approx(2 * np.pi, rel=0.01)
    np.testing.assert_allclose(case.fields["volume:p"].values, case.volume[:, :1])
    assert graph.conditions == {"speed": 30.1}


@pytest.mark.parametrize(
    "header",
    [
        "x,y,z,Pressure [Pa],tau_x,tau_y,tau_z",
        '"Points:0";"Points:1";"Points:2";Pressure [Pa];tau:0;tau:1;tau:2',
        "Exported 2026\n\nX (m)\tY (m)\tZ (m)\tPressure [Pa]\ttau[i]\ttau[j]\ttau[k]",
        "x-coordinate, y-coordinate, z-coordinate, Pressure [Pa], tau.x, tau.y, tau.z",
    ],
)
def test_point_tables(header):
    points = ellipsoid().points
    table = np.c_[points, points[:, 0] * 1000, points[:, ::-1]]
    delimiter = next(each for each in ";\t," if each in header)
    rows = "\n".join(delimiter.join(f"{value:.8f}" for value in row) for row in table)
    Path("a.csv").write_text(f"{header}\n{rows.replace('.', ',') if delimiter == ';' else rows}\n\n")
    case = read("a.csv")
    np.testing.assert_allclose(
        np.c_[case.fields["Pressure [Pa]"].values, case.fields["tau"].values], table[:, 3:], atol=1e-4
    )
    assert case.surface.area == pytest.approx(4 * np.pi, rel=0.1)


@pytest.mark.parametrize(
    "name", ["a.vtp", "a.vtu", "a.vtk", "ascii.vtk", "a.stl", "ascii.stl", "a.ply", "ascii.ply", "a.npz", "a.stl.gz"]
)
@pytest.mark.parametrize("kept", [0, 0.3, 0.9])
def test_a_truncated_file_is_named(body, name, kept):
    if name == "a.npz":
        np.savez(name, points=body.points)
    else:
        (body.cast_to_unstructured_grid() if "vtu" in name else body).save(
            name.removesuffix(".gz"), binary="ascii" not in name
        )
    content = Path(gzipped(name[:-3]) if name.endswith(".gz") else name).read_bytes()
    Path(name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(pointop.PointopError, match=rf"^{name}: it is (truncated|empty)"):
        read(name)


def test_input_past_the_limits_is_refused_unread(monkeypatch):
    Path("huge.ply").write_text("ply\nformat ascii 1.0\nelement vertex 900000000\nend_header\n")
    Path("huge.stl").write_bytes(bytes(80) + (4_000_000_000).to_bytes(4, "little"))
    for name in ("huge.ply", "huge.stl"):
        with pytest.raises(pointop.PointopError, match="the limit is 500,000,000"):
            read(name)
    monkeypatch.setattr("pointop.data.limits.ALWAYS_UNPACKED_BYTES", 1 << 20)
    Path("bomb.stl.gz").write_bytes(gzip.compress(bytes(1 << 23)))
    np.savez_compressed("bomb.npz", points=np.zeros((1 << 20, 3)))
    for name in ("bomb.stl.gz", "bomb.npz"):
        with pytest.raises(pointop.PointopError, match="unpacks to more than"):
            read(name)
    monkeypatch.setattr("pointop.data.folder.MAX_CASES", 3)
    with pytest.raises(pointop.PointopError, match="limit on cases"):
        pointop.inspect(".")


def test_an_npz_is_never_unpickled():
    np.savez("a.npz", points=np.zeros((9, 3)), extra=np.array([{}]))
    with pytest.raises(pointop.PointopError, match="plain arrays"):
        read("a.npz")


@pytest.fixture
def foam():
    with zipfile.ZipFile(Path(__file__).with_name("data") / "foam.zip") as archive:
        archive.extractall("foam")
    return Path("foam")


@pytest.mark.parametrize("name", ["case", "EnSight/case.case", "VTK/case_100.vtm"])
def test_what_openfoam_wrote_gives_its_own_drag(foam, name):
    recipe = {"data": {"root": str(foam / name), "patches": "BOD*"}, "physics": {"speed": 10}}
    found = survey(complete(as_layer(recipe | {"targets": ["p", "wallShearStress", "U"]})))
    (case,) = found.cases
    solver = np.loadtxt(foam / "forces.dat")
    assert case.forces(found.recipe.physics).coefficients[:2] == pytest.approx(solver[[1, 4]], abs=1e-5)
    assert case.open().fields["volume:U"].values[:, 0].mean() == pytest.approx(10, rel=0.02)
    assert any("100/" in str(file) for file in case.source.files)


def test_patches_must_be_chosen_and_inspect_proposes_them(foam, cli):
    for name in "abc":
        shutil.copytree(foam / "case", f"data/{name}")
    assert "choose the body's: --patch body" in cli("train", "--data", "data").err
    assert "Did you mean 'body'?" in cli("train", "--data", "data", "--patch", "bdy").err
    assert "--patch body" in cli("inspect", "data", "--json").json["command"]
    run = cli("train", "--data", "data", "--patch", "body", "--target", "U", *TINY_FLAGS, "--json").json["run"]
    (result,) = cli("predict", run, "data/a", "--patch", "body", "--json").json
    written = pv.read(result["output"])
    assert (result["output"], written.n_cells, written.cell_data["U"].shape) == ("a_prediction.vtu", 1016, (1016, 3))


CLEAN = [("001", "train", 30.5), ("002", "val", 1200.0), ("010", "test", 7.0)]


@pytest.mark.parametrize(
    "text",
    [
        "case,split,velocity\n001,train,30.5\n002,val,1200\n010,test,7\n",
        "\ufeffCase;Split;velocity\r\n001;Train;30,5\r\n002;Validation;1200\r\n010;TEST;7\r\n;;\r\n",
        "Wind tunnel study,,\n,,\n case , split , velocity\n\n1, train, 30.5\n2, val, 1.2E+03\n10, test, +7.0",
        'sep=;\n"run";"velocity";"split";\n"001.vtp";"30.5";"train";\n"002.vtp";"1200";"valid";\n"010.vtp";"7";"test";',
        'id\tname\tsplit\tvelocity\n7\t001\ttrain\t"30,5"\n8\t002\tval\t1200\n9\t010\ttest\t7',
    ],
)
def test_a_case_table_as_people_save_it(text):
    Path("cases.csv").write_text(text, newline="")
    rows = read_case_table(Path("cases.csv"), ["001", "002", "010"])
    assert [(row.name, row.split, row.columns["velocity"]) for row in rows] == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"speed,yaw\n1,2", "no header with a column of run names"),
        (b"case,v,v\na,1,2", "'v' occurs twice"),
        (b"case,v\na,1\nA,2", "two rows, in lines 2 and 3"),
        (b"case,v\na,30,5", "line 2 has 3 cells"),
        (b"case,split\na,trian", "line 2 has the split 'trian'"),
        (b"case,v\n,1", "line 2 has no name"),
        ("case,v\na,1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_case_table_names_the_cause(content, message):
    Path("cases.csv").write_bytes(content)
    with pytest.raises(pointop.PointopError, match=message):
        read_case_table(Path("cases.csv"), ["a"])


def test_units_rows_and_thousands_separators():
    Path("cases.csv").write_text("case;v;re;n\n;km/h;-;\n# a note\na;1,250;1.200.000;1\xa0200\n#2;30,5;2.500;7\n")
    rows = read_case_table(Path("cases.csv"), ["a", "#2"])
    assert [row.columns for row in rows] == [
        {"v [km/h]": 1.25, "re": 1.2e6, "n": 1200},
        {"v [km/h]": 30.5, "re": 2500, "n": 7},
    ]


def test_a_spreadsheets_error_in_a_point_table_is_no_comment():
    Path("a.csv").write_text("x,y,p\n#DIV/0!,1,2\n3,4,5\n")
    with pytest.raises(pointop.PointopError, match="line 2, column 'x': '#DIV/0!'"):
        read("a.csv")


def test_an_ambiguous_number_is_not_guessed():
    Path("cases.csv").write_text('case,v,w\na,"1,200",inf\nb,30.5,\n')
    first, second = read_case_table(Path("cases.csv"), ["a", "b"])
    assert "thousands separator" in first.columns["v"]
    assert "not finite (cases.csv, line 2)" in first.columns["w"]
    assert "empty" in second.columns["w"]


def test_split_folders_and_a_file_for_each_case():
    for index, split in enumerate(["train", "train", "Validation", "test"]):
        Path("data", split).mkdir(parents=True, exist_ok=True)
        solved(ellipsoid((1, 0.3 + index / 10, 0.3), 6), 1.0).save(f"data/{split}/foil_0.{index}.vtp")
    cases = pointop.inspect("data")["cases"]
    assert {case["name"]: case["split"] for case in cases} == {
        "train/foil_0.0": "train",
        "train/foil_0.1": "train",
        "Validation/foil_0.2": "val",
        "test/foil_0.3": "test",
    }


def test_several_surfaces_are_one_body_only_when_asked(body):
    body.save("a.vtp")
    body.save("later.vtp")
    body.translate((3, 0, 0)).save("b.vtp")
    with pytest.raises(pointop.PointopError, match=r"several surfaces \(a, b\)"):
        read("a.vtp", "b.vtp")
    with pytest.raises(pointop.PointopError, match="same mesh twice"):
        read("a.vtp", "later.vtp", chosen=True)
    assert len(read("a.vtp", "b.vtp", chosen=True).fields["p"].values) == 2 * body.n_cells
    body.translate((3, 0, 0)).save("wheel.stl")
    assert read("a.vtp", "wheel.stl", chosen=True).surface.face_count == 2 * body.n_cells
    assert read("a.vtp", "wheel.stl").surface.face_count == body.n_cells


def test_training_and_predicting_need_no_vtk():
    script = f"""
import sys
sys.modules["pyvista"] = sys.modules["vtkmodules"] = None
import pointop
stage_1 = {{"pretrainer": "occ-vae", "pretraining": {{"shapes": 2, "steps": 1}}}}
model = pointop.train({TINY!r} | stage_1 | {{"data": "ahmed"}}).load()
assert model.predict(pointop.build("dataset", "ahmed").unsolved_shape(0), velocity=30).cd > 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_real_public_files(real_data):
    public = real_data / "public"
    cars = pointop.inspect(public / "drivaernet/samples")
    assert ["073" in problem["where"] and "spike of -8365" in problem["message"] for problem in cars["problems"]] == [
        True
    ]
    assert pointop.inspect(public / "ahmedml")["fields"]["pMean"]["location"] == "point"
    for path in [
        *(public / "geometry").iterdir(),
        *public.glob("airfrans/*/*aerofoil.vtp"),
        *public.glob("*/*/*/*.ply"),
    ]:
        assert pointop.inspect(path)["count"] == 1, path


def test_the_2d_aerofoils_train_and_score(real_data):
    run = pointop.train(TINY | {"data": real_data / "public/airfrans_surface", "training": {"epochs": 4}})
    assert run.results["val"]["fields"]["cp"]["rel_l2"] < 0.5
    assert len(run.results["test"]["cases"]) == 20
