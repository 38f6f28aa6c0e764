"""Files and tables that follow another tool's conventions give what clean ones do."""

from pathlib import PurePosixPath, PureWindowsPath

import h5py
import numpy as np
import pandas as pd
import pyBigWig
import pytest
from click.testing import CliRunner
from helpers import write
from scipy import sparse

import vss_sc as vs
from vss_sc._data.bins import Grid, regions_of
from vss_sc.cli import cli
from vss_sc.io import read_tracks, write_tracks
from vss_sc.io._counts.read import read_counts
from vss_sc.io._formats import bigwig as _bigwig
from vss_sc.io._formats import stream
from vss_sc.io._formats.bigwig import by_pybigtools, scaffolds
from vss_sc.io._tracks import write as _write_tracks

SIGNAL = "chr1\t0\t1000\t2\nchr1\t1000\t2000\t3\n"


def edges(var):
    return [*zip(var["start"], var["end"], strict=True)]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("rep1.nodup_x_ctl.fc.signal.bg", "fold"),
        ("E003-H3K4me3.pval.signal.bg", "pvalue"),
        ("K4_FE.bdg", "fold"),
        ("K4_foldEnrichment.bdg", "fold"),
        ("K4_ppois.bdg", "pvalue"),
        ("K4_qpois.bdg", "pvalue"),
        ("K4_treat_pileup.bdg", "coverage"),
        ("FEMALE_minus_Fe.bg", "coverage"),
        ("Pvalb_neurons.bg", "coverage"),
    ],
)
def test_the_kind_of_signal_is_read_from_the_name(tmp_path, name, kind):
    path = write(tmp_path, name, SIGNAL)
    assert read_tracks(path, bin_size=1000).obs["signal"].item() == kind
    assert read_tracks(path, bin_size=1000, signal="counts").obs["signal"].item() == "counts"


@pytest.mark.parametrize("name", ["ENCFF001ABC.bg", "K4_FC.bg", "K4_FE_sorted.bg"])
def test_a_name_that_leaves_the_kind_open_is_refused_until_it_is_given(tmp_path, name):
    path = write(tmp_path, name, SIGNAL)
    with pytest.raises(ValueError, match="signal='coverage', 'fold'"):
        read_tracks(path, bin_size=1000)
    sheet = pd.DataFrame({"path": [path], "experiment": "x", "signal": "fold"})
    for tracks in (read_tracks(sheet, bin_size=1000), read_tracks(path, bin_size=1000, signal="fold")):
        assert tracks.obs["signal"].item() == "fold"
    with pytest.raises(ValueError, match="signal must be one of"):
        read_tracks(path, bin_size=1000, signal="rpkm")


def test_a_count_tables_columns_are_known_by_their_files_names(tmp_path):
    table = write(tmp_path, "t.tab", "#'chr'\t'start'\t'end'\t'a.fc.signal.bw'\t'FC'\n1\t0\t50\t2.5\t1\n")
    assert read_tracks(table).obs["signal"].tolist() == ["fold", "coverage"]
    assert read_tracks(table, signal="pvalue").obs["signal"].tolist() == ["pvalue", "pvalue"]


@pytest.mark.parametrize(("name", "kind"), [("fc", "fold"), ("pval", "pvalue")])
def test_encodes_tracks_are_not_scaled_by_depth(real_data, name, kind):
    tracks = read_tracks(sorted((real_data / "files" / "cebpb").glob(f"*.{name}.signal.bigwig")), bin_size=5000)
    vs.pp.vss(tracks)
    assert tracks.obs[["signal", "vss_size_factor"]].to_numpy().tolist() == [[kind, 1], [kind, 1]]


@pytest.mark.parametrize("shift", [(1, 0), (0, -1)], ids=["from 1", "from 0"])
def test_bins_that_include_both_ends_give_the_same_tracks(tracks, tmp_path, shift):
    closed = tracks.copy()
    place = zip(tracks.var["chrom"], tracks.var["start"] + shift[0], tracks.var["end"] + shift[1], strict=True)
    closed.var = pd.DataFrame(index=["{}-{}-{}".format(*bin) for bin in place])
    written = []
    for name, adata in {"open": tracks, "closed": closed}.items():
        vs.pp.vss(adata, experiment_key="experiment")
        written.append([path.read_text() for path in write_tracks(adata, tmp_path / name, format="bedgraph").values()])
    assert written[0] == written[1]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["c-90001-95000", "c-1-5000"], [(90_000, 95_000), (0, 5000)]),
        (["c-11-500", "c-501-1100", "c-1101-1300"], [(10, 500), (500, 1100), (1100, 1300)]),
        (["c-1-5000"], [(1, 5000)]),
        (["c:0-100", "d:0-100"], [(0, 100), (0, 100)]),
        (["c:1-2", "c:3-4", "c:5-6"], [(1, 2), (3, 4), (5, 6)]),
        (["c:70-300", "c:301-420", "c:900-990", "c:2000-2100"], [(70, 300), (301, 420), (900, 990), (2000, 2100)]),
    ],
)
def test_only_tiles_are_taken_to_count_from_one(names, expected):
    assert edges(regions_of(pd.DataFrame(index=names)).to_var()) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a_peaks.xls", "# MACS\n\nchr\tstart\tend\tlength\tname\nchr1\t101\t300\t200\tp\nchr1\t901\t1100\t200\tq\n"),
        (
            "gr.csv",
            '"","seqnames","start","end","width","strand"\n"1","chr1",101,300,200,"*"\n"2","chr1",901,1100,200,"*"\n',
        ),
        ("open.tsv", "chrom\tstart\tend\twidth\nchr1\t100\t300\t200\nchr1\t900\t1100\t200\n"),
    ],
)
def test_a_column_of_widths_shows_how_regions_count(tmp_path, name, text):
    path = write(tmp_path, name, text)
    for regions in (path, pd.read_csv(path, sep="," if name.endswith("csv") else "\t", comment="#")):
        tracks = read_tracks(write(tmp_path, "a.bg", SIGNAL), regions=regions)
        assert (edges(tracks.var), tracks.X.tolist()) == ([(100, 300), (900, 1100)], [[2, 2.5]])


@pytest.mark.parametrize(
    "text",
    [
        "chr,start,end,a\nchr1,1,100,3\nchr1,101,200,4\nTotal,102,300,7\n",
        "seqnames,start,end,width,strand,a\nchr1,1,100,100,*,3\nchr1,101,200,100,*,4\n",
    ],
)
def test_count_tables_that_count_from_one(tmp_path, text):
    assert read_tracks(write(tmp_path, "t.csv", text)).to_df().T["a"].to_dict() == {"chr1:0-100": 3, "chr1:100-200": 4}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.bg", SIGNAL + "Total\t1000\t3000\t5\n"),
        ("a.bg", SIGNAL + "GRAND TOTAL\t\t\t5\n\n"),
        ("a.bg", "chr1\t0.0\t1000.0\t2.0\nchr1\t1000.0\t2000.00\t3.0\n"),
        ("a.bg", "chr1,0.000000E+00,1.000000E+03,2\nchr1,1e3,2e+03,3\n"),
        ("a.bg", "chr1\t0\t1000\t-2\nchr1\t1000\t2000\t-3\n"),
        ("a.bg", "track name=a\nchr1\t0\t1000\t2\ntrack name=a\nchr1\t1000\t2000\t3\n"),
        ("a.wig", "fixedStep chrom=chr1 start=1.0 step=1e+03 span=1000\n2\n3\n"),
    ],
)
def test_signal_as_other_programs_save_it(tmp_path, name, text):
    tracks = read_tracks(write(tmp_path, name, text), bin_size=1000)
    assert tracks.to_df().iloc[0].to_dict() == {"chr1:0-1000": 2, "chr1:1000-2000": 3}


@pytest.mark.parametrize("end", ["1.000", "1000.5", "1.0005e+03", "NA"])
def test_a_doubtful_coordinate_is_refused(tmp_path, end):
    with pytest.raises(ValueError, match=r"malformed|end is missing"):
        read_tracks(write(tmp_path, "a.bg", f"{SIGNAL}chr2\t0\t{end}\t1\n"), bin_size=1000)


def test_sizes_with_decimals_and_a_total(tmp_path):
    sizes = write(tmp_path, "sizes", "chr1\t2000.0\nchr2\t1.000000E+03\nTotal\t3000\n")
    assert read_tracks(write(tmp_path, "a.bg", SIGNAL), bin_size=1000, chrom_sizes=sizes).X.tolist() == [[2, 3, 0]]


@pytest.mark.parametrize(
    ("name", "text"), [("a.bg", "c\t0\t1\tNA\nc\t1\t2\t3\n"), ("a.wig", "fixedStep chrom=c start=1\nNA\n3\n")]
)
def test_na_is_missing(tmp_path, name, text):
    np.testing.assert_array_equal(read_tracks(write(tmp_path, name, text), bin_size=1).X, [[np.nan, 3]])


def test_a_wig_may_have_a_track_line_for_each_chromosome(tmp_path):
    text = "".join(f'track name="a_chr{i}"\nvariableStep chrom=chr{i} span=10\n1\t{i}\n' for i in (1, 2))
    assert read_tracks(write(tmp_path, "a.wig", text), bin_size=10).X.tolist() == [[1, 2]]


def test_overlaps_are_found_however_far_apart_their_lines_are(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 64)
    lines = [f"chr1\t{i}\t{i + 1}\t1\n" for i in np.random.default_rng(0).permutation(100)]
    assert read_tracks(write(tmp_path, "a.bg", "".join(lines)), bin_size=100).X.item() == 1
    with pytest.raises(ValueError, match="two values"):
        read_tracks(write(tmp_path, "a.bg", "".join(lines + lines[:1])), bin_size=100)


def test_a_minus_strand_bigwig_loses_its_sign(tmp_path):
    with pyBigWig.open(str(tmp_path / "minus.bw"), "w") as bigwig:
        bigwig.addHeader([("chr1", 30)])
        bigwig.addEntries(["chr1"] * 2, [0, 20], ends=[10, 30], values=[-2.0, -5.0])
    assert read_tracks(tmp_path / "minus.bw", bin_size=10).X.tolist() == [[2, 0, 5]]


def test_a_bigwig_of_zeros_on_a_chromosome_does_not_lack_it(tmp_path):
    for name, values in {"a.bw": [1.0, 0.0], "b.bw": [1.0, 2.0]}.items():
        with pyBigWig.open(str(tmp_path / name), "w") as bigwig:
            bigwig.addHeader([("chr1", 10), ("chr2", 10)])
            bigwig.addEntries(["chr1", "chr2"], [0, 0], ends=[10, 5], values=values)
    assert read_tracks(sorted(tmp_path.iterdir()), bin_size=10).X.tolist() == [[1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1.0", "1.14", "3.770"], [1, 1.14, 3.77]),
        (["4613.0", "1.2E+03", ".5"], [4613, 1200, 0.5]),
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["007", "8", "9"], ["007", "8", "9"]),
    ],
)
def test_a_sheets_numbers_are_numbers_and_its_labels_are_not(tmp_path, texts, expected):
    write(tmp_path, "a.bg", SIGNAL)
    sheet = write(tmp_path, "s.csv", "path,experiment,extra\n" + "".join(f"a.bg,x,{text}\n" for text in texts))
    assert read_tracks(sheet, bin_size=1000).obs["extra"].tolist() == expected


@pytest.mark.parametrize("format", ["bigwig", "bedgraph"])
def test_missing_bins_come_back_missing_and_zeros_do_not(tracks, tmp_path, format, monkeypatch):
    monkeypatch.setattr(_write_tracks, "_BINS_A_BATCH", 1000)
    masked = tracks.copy()
    masked.X = masked.X.astype(np.float32)
    masked.X[0, 990:1020] = np.nan
    for adata, n_files in ((masked, 3), (tracks, 2)):  # the second must not inherit the first one's list
        paths = [*write_tracks(adata, tmp_path, key=None, format=format, overwrite=True).values()]
        np.testing.assert_array_equal(read_tracks(paths, bin_size=200).X, adata.X)
        assert len([*tmp_path.iterdir()]) == n_files


def test_the_commands_blacklist_stays_with_its_tracks(tracks, tmp_path):
    files, out = [*map(str, write_tracks(tracks, tmp_path, key=None).values())], tmp_path / "out"
    blacklist = write(tmp_path, "b.bed", "chr1\t450\t900\n")
    command = ["tracks", *files, "-o", str(out), "--no-report", "--force"]
    assert CliRunner().invoke(cli, [*command, "--blacklist", str(blacklist)]).exit_code == 0
    back = read_tracks(sorted(out.glob("*.bw")), bin_size=200)
    assert [np.flatnonzero(np.isnan(row)).tolist() for row in back.X] == [[2, 3, 4]] * 2
    assert [path.read_text() for path in out.glob("*.missing.bed")] == ["chr1\t400\t1000\tmissing\n"] * 2
    assert CliRunner().invoke(cli, [*command, "--average", "experiment"]).exit_code == 0
    assert not [*out.glob("*.missing.bed")]


def test_a_drive_letter_is_no_url(tracks, tmp_path, monkeypatch):
    assert by_pybigtools._unlike_a_url(PureWindowsPath("C:/out/a.bw")) == r"\\?\C:\out\a.bw"
    assert by_pybigtools._unlike_a_url(PurePosixPath("/out/a.bw")) == "/out/a.bw"
    monkeypatch.chdir(tmp_path)
    paths = write_tracks(tracks, "C:/out" if not tmp_path.drive else "out", key=None)
    np.testing.assert_array_equal(read_tracks([*paths.values()], bin_size=200).X, tracks.X)


def test_cell_ranger_2_with_two_genomes(tmp_path):
    parts = {"hg19": (["A-1", "C-1"], [[1, 2], [3, 0]]), "mm10": (["C-1", "G-1"], [[5, 6], [0, 8]])}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for genome, (barcodes, counts) in parts.items():
            x, genes = sparse.csr_matrix(np.array(counts, np.int32)), np.array([f"{genome}_a", f"{genome}_b"], "S")
            fields = {"data": x.data, "indices": x.indices, "indptr": x.indptr, "shape": x.shape[::-1]}
            for key, value in (
                fields | {"barcodes": np.array(barcodes, "S"), "genes": genes, "gene_names": genes}
            ).items():
                file[f"{genome}/{key}"] = value
    adata = read_counts(tmp_path / "a.h5")
    assert adata.to_df().T.to_dict("list") == {"A-1": [1, 2, 0, 0], "C-1": [3, 0, 5, 6], "G-1": [0, 0, 0, 8]}
    assert adata.var["genome"].tolist() == ["hg19", "hg19", "mm10", "mm10"]


@pytest.mark.parametrize("writer", ["pyBigWig", "ours"])
def test_many_scaffolds_are_read_a_few_at_a_time(tmp_path, writer, monkeypatch):
    monkeypatch.setattr(scaffolds, "CHROMS_A_VIEW", 7)
    names, path = [f"s{i}" for i in range(30)], tmp_path / "a.bw"
    with pyBigWig.open(str(path), "w") as bigwig:
        bigwig.addHeader([(name, 10) for name in names])
        bigwig.addEntries(names, [0] * 30, ends=[10] * 30, values=[*map(float, range(30))])
    if writer == "ours":
        path = write_tracks(read_tracks(path, bin_size=10), tmp_path / "out", key=None)["a"]
    before = path.read_bytes()
    assert read_tracks(path, bin_size=10).X[0].tolist() == [*range(30)]
    if _bigwig.library is by_pybigtools:
        import pybigtools

        assert [len(pybigtools.open(view).chroms()) for view in scaffolds.views(path)] == [7, 7, 7, 7, 2]
    assert path.read_bytes() == before


def test_more_scaffolds_than_a_written_bigwig_can_list_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"65,536 scaffolds.*format='bedgraph'"):
        _bigwig.write_bigwig(tmp_path / "a.bw", {f"s{i}": 10 for i in range(2**16)}, [])


def test_a_scaffold_is_found_without_a_search_of_the_others():
    compared = []

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(self)
            return str.__eq__(self, other)

        def lower(self):
            compared.append(self)
            return str.lower(self)

    grid = Grid({Name(f"s{i}"): 250 for i in range(500)}, 100)
    for bins in (grid, grid.window(slice(None))):
        for i in range(500):
            window = bins.window(bins.columns_of(f"s{i}"))
            assert (window.code.tolist(), window.end[window.nuclear].tolist()) == ([i] * 3, [100, 200, 250])
    assert len(compared) < 10 * 500


@pytest.mark.parametrize("format", ["bigwig", "bedgraph"])
def test_counts_in_a_file_of_signal_are_added_up_and_never_cut(tmp_path, format):
    tracks = vs.datasets.simulate_tracks(400, n_chroms=1)
    width = int(tracks.var["end"].iloc[0])
    paths = [*write_tracks(tracks, tmp_path, key=None, format=format).values()]
    wide = read_tracks(paths, bin_size=4 * width, signal="counts")
    np.testing.assert_array_equal(wide.X, tracks.X.reshape(-1, 100, 4).sum(axis=2))
    np.testing.assert_allclose(read_tracks(paths, bin_size=4 * width).X, wide.X / 4)
    for bin_size in (width // 2, width * 3 // 2):
        with pytest.raises(ValueError, match=f"Pass bin_size={width}"):
            read_tracks(paths, bin_size=bin_size, signal="counts")
