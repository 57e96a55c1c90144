import csv
import io
import re

import pytest

from bench.published_runs import TABLE
from benchmarks.cost_model import ARCHITECTURES, EstimateError, Layout, estimate, find_architecture
from benchmarks.cost_model.architecture_names import known_name
from benchmarks.estimates.csv_rows import INPUT_COLUMNS, read_table
from tests.conftest import ROOT

RECORDS = list(csv.DictReader(TABLE.read_text().splitlines()))
BASE = {"id": "a", "model": "llama2-7b", "seq_len": "4096", "global_batch": "64", "chip": "tpu-v5p", "chips": "64"}


def table(records, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(records[0]), **dialect)
    writer.writeheader()
    writer.writerows(records)
    return out.getvalue()


def read_one(delimiter=",", **cells):
    return read_table(table([BASE | cells], delimiter=delimiter))[0].training


def times(text):
    return [estimate(row.training).step_time_s for row in read_table(text)]


def test_neither_measurements_nor_names_reach_an_estimate():
    disguised = [record | {"id": "x", "framework": "f", "model": "m", "measured_s": "oops"} for record in RECORDS]
    inputs = [{column: record.get(column) for column in INPUT_COLUMNS} for record in RECORDS]
    assert times(table(disguised)) == times(table(inputs)) == times(TABLE.read_text())


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_spreadsheets_export(delimiter):
    records = [{key.upper(): value.upper() for key, value in record.items()} for record in RECORDS]
    text = f"\ufeffRuns, by chip; 2026\r\n\r\n{table(records, delimiter=delimiter)}{delimiter * 5}\r\n\r\n"
    assert times(text) == times(TABLE.read_text())


def test_the_manual_lists_every_column_and_its_example_is_read():
    section = (ROOT / "docs/estimates.md").read_text().partition("## A table")[2].partition("\n## ")[0]
    first_cells = " ".join(line.split("|")[1] for line in section.splitlines() if line.startswith("| `"))
    assert sorted(re.findall(r"\w+", first_cells)) == sorted(INPUT_COLUMNS)
    assert len(read_table(section.partition("```csv")[2].partition("```")[0])) == 2


def test_numbers_in_other_locales():
    training = read_one(";", seq_len="4.096", chips="64,0", tp="4", microbatch="0,5", chip="TPU v5p")
    assert (training.seq_len, training.layout) == (4096, Layout(tensor=4, fsdp=16, microbatch=2))
    assert read_one(seq_len="131,072", global_batch="1 024").tokens_per_step == 131072 * 1024


NEVER_CHOSEN = {"id", "framework", "model", "layers", "hidden", "chip"}
ONLY_FOR_EXPERTS = {"expert_ffn", "capacity_factor", "ep"}


@pytest.mark.parametrize("column", sorted(set(INPUT_COLUMNS) - NEVER_CHOSEN - ONLY_FOR_EXPERTS))
def test_any_blank_gets_a_stated_choice(column):
    for row in read_table(table([record | {column: "", "model": ""} for record in RECORDS if record["tp"]])):
        assert any(str(note).startswith(f"{column} not given: chose") for note in row.training.notes)


def test_blanks_are_filled_so_that_the_model_fits():
    roomy, tight = read_one(), read_one(model="llama2-70b", chip="tpu-v6e")
    assert (roomy.remat.name, roomy.layout) == ("none", Layout(fsdp=64))
    assert tight.remat.name != "none" and estimate(tight).memory.fits
    assert read_one(global_batch="16").layout == Layout(tensor=4, fsdp=16)
    assert read_one(slices="2").layout == Layout(fsdp=32, data=2, slices=2)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"chip": "mi300"}, "column chip: unknown chip"),
        ({"chips": "lots"}, "column chips: 'lots' is not a number"),
        ({"chips": "-8"}, "column chips"),
        ({"chips": "1e999"}, "column chips.*too large"),
        ({"tp": "2.5"}, "column tp.*whole number"),
        ({"seq_len": "2,000"}, "column seq_len.*two ways"),
        ({"pp": "64"}, "column pp: 32 layers cannot be split by pp = 64"),
        ({"tp": "8", "dp": "3"}, "column tp: tp 8 x dp 3 does not make 64 chips"),
        ({"gated": "maybe"}, "column gated"),
        ({"model": "mine"}, "column layers"),
        ({"remat": "sometimes"}, "column remat"),
        ({"precision": "fp6"}, "column precision"),
        ({"zero_stage": "4"}, "column zero_stage"),
        ({"microbatch": "0"}, "column microbatch"),
    ],
)
def test_errors_name_row_and_column(cells, message):
    with pytest.raises(EstimateError, match=rf"^row 2 \(a\), {message}"):
        read_one(**cells)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("id,chip,chips\n", "no rows"),
        ("id,chip,chips,chips\n", "named twice"),
        ("id,chip,chips\na,h100,0,5\n", "row 2.*more cells"),
        ('id,chip,chips\n"a,h100,8\nb,h100,8\n', "row 2.*quotes"),
        ("model,chip,chips\nx,h100,8\n\ny,h100,8\n", "row 2.*\nrow 4"),
    ],
)
def test_broken_tables(text, message):
    with pytest.raises(EstimateError, match=message):
        read_table(text)


@pytest.mark.parametrize(
    ("column", "spellings", "meaning"),
    [
        ("precision", ["float8", "mxfp8", "e4m3", "FP8 hybrid"], "fp8"),
        ("precision", ["int8_aqt"], "int8"),
        ("remat", ["attention", "core_attention", "selective_op", "selective checkpointing"], "selective"),
        ("remat", ["1", "full_block", "full uniform"], "full"),
        ("remat", ["dots_with_no_batch_dims_saveable"], "minimal"),
        ("remat", ["mlp", "mlp_only"], "recompute_mlp"),
        ("flash_attention", ["2", "v3"], "1"),
    ],
)
def test_other_spellings(column, spellings, meaning):
    assert len({times(table([BASE | {"chip": "h100", column: it}]))[0] for it in (*spellings, meaning)}) == 1


def test_experts_are_spread_over_the_data_axis_until_they_fit():
    training = read_one(model="mixtral-8x7b", chip="h100", tp="1", pp="4", dp="16", fsdp="1", global_batch="256")
    assert (training.layout.expert, training.layout.data) == (8, 2) and estimate(training).memory.fits


def test_a_maxtext_microbatch_is_for_a_chip_whether_or_not_tp_is_given():
    row = {"framework": "maxtext", "global_batch": "16", "microbatch": "0.25"}
    assert read_one(**row).layout == read_one(**row, tp="4").layout == Layout(tensor=4, fsdp=16)


DEEPSEEK = {
    "layers": 61,
    "hidden": 7168,
    "heads": 128,
    "kv_heads": 128,
    "head_dim": 128,
    "ffn": 18432,
    "vocab": 129280,
    "gated": 1,
    "tied_embeddings": 0,
    "experts": 256,
    "experts_per_token": 8,
}


@pytest.mark.parametrize(
    "cells",
    [
        {"model": "deepseek3-671b"},
        {"model": "deepseek3-671b", "ffn": 2048, "head_dim": 192},
        {"model": "DeepSeek-V3", "ffn": 2048},
        {"model": "", "ffn": "", "head_dim": ""},
    ],
)
def test_a_full_row_keeps_what_the_table_has_no_column_for(cells):
    assert read_one(**DEEPSEEK | cells).architecture == find_architecture("deepseek3-671b")


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("meta-llama/Meta-Llama-3.1-8B-Instruct", "llama3.1-8b"),
        ("llama3_1_70b", "llama3.1-70b"),
        ("Mixtral 8x7B", "mixtral-8x7b"),
        ("DeepSeek-V3", "deepseek3-671b"),
        ("Qwen3-235B", "qwen3-235b-a22b"),
        ("gemma-2-2b-it", "gemma2-2b"),
        ("Gemma 2B", "gemma-2b"),
    ],
)
def test_a_model_may_be_spelt_as_its_makers_spell_it(spelling, name):
    assert read_one(model=spelling).architecture == find_architecture(spelling) == ARCHITECTURES[name]


def test_no_spelling_hides_a_named_model():
    assert all(known_name(name) == name for name in ARCHITECTURES)


@pytest.mark.parametrize(
    ("model", "said"), [("gemma-27b", "such as .*gemma2-27b"), ("deepseek4-284b", "as it has compressed attention")]
)
def test_a_model_that_is_not_known_is_not_guessed(model, said):
    with pytest.raises(EstimateError, match=said):
        read_one(model=model)


def test_a_row_says_where_it_is_not_the_model_that_it_names():
    assert "the row changes gemma2-27b's layers from 46 to 23" in read_one(model="gemma2-27b", layers="23").notes
    notes = read_one(model="deepseek4-284b", layers="4", hidden="4096").notes
    assert any(str(note).startswith("not modelled: deepseek4-284b's compressed") for note in notes)


@pytest.mark.parametrize("model", ["qwen3-30b-a3b", "ours"])
def test_ffn_may_be_the_width_of_all_of_a_tokens_experts(model):
    sizes = {"layers": 48, "hidden": 2048, "heads": 32, "vocab": 151936, "experts": 128, "ffn": 8 * 768}
    assert read_one(model=model, **sizes).architecture == ARCHITECTURES["qwen3-30b-a3b"]


def test_long_sequences_are_split_where_nothing_else_will_do():
    row = {"model": "llama3-8b", "chip": "h100", "chips": "256", "seq_len": "1048576", "global_batch": "4"}
    training = read_one(**row)
    assert training.layout.context > 1 and estimate(training).memory.fits
    assert read_one(seq_len="32768").layout.context == 1
    with pytest.raises(EstimateError, match="cannot be split"):
        read_one(**row, cp="1")


def test_a_row_can_still_change_a_known_model():
    model = read_one(**DEEPSEEK | {"model": "deepseek3-671b", "layers": 8, "ffn": 1024}).architecture
    assert (model.layers, model.ffn, model.expert_ffn) == (8, 18432, 1024) and model.latent
    assert read_one(model="mixtral-8x7b", expert_ffn="512").architecture.expert_width == 512


@pytest.mark.parametrize(
    ("cells", "dispatch", "capacity_factor"),
    [
        ({"model": "mixtral-8x7b"}, "one_hot", 1.25),
        ({"model": "mixtral-8x7b", "capacity_factor": "0"}, "sorted", 1),
        ({"model": "mixtral-8x7b", "chip": "h100"}, "sorted", 1),
        ({"model": "mixtral-8x7b", "chip": "h100", "capacity_factor": "1.5"}, "sorted", 1.5),
        ({"model": "qwen3-30b-a3b"}, "sorted", 1),
    ],
)
def test_only_wide_experts_drop_tokens_unasked(cells, dispatch, capacity_factor):
    training = read_one(**cells)
    assert (training.dispatch, training.capacity_factor) == (dispatch, capacity_factor)
    was_chosen = any(str(note).startswith("capacity_factor not given") for note in training.notes)
    assert was_chosen == ("capacity_factor" not in cells)


@pytest.mark.parametrize("dp", ["64", "8", ""])
def test_ep_may_be_counted_within_dp_or_beside_it(dp):
    layout = read_one(model="mixtral-8x7b", chip="h100", tp="1", pp="1", fsdp="1", dp=dp, ep="8").layout
    assert (layout.expert, layout.data) == (8, 8)


def test_an_odd_number_of_layers_can_fill_a_pipeline():
    row = {"chip": "h100", "chips": "1024", "tp": "2", "pp": "8", "dp": "64", "virtual_stages": "4"}
    training = read_one(model="deepseek3-671b", global_batch="8192", **row)
    assert training.layers_per_stage == 8 and estimate(training).memory.fits


def test_gradients_are_narrowed_before_more_is_recomputed():
    row = {"model": "llama3-8b", "chip": "h100", "chips": "8", "tp": "1", "dp": "8", "microbatch": "1"}
    chosen, given = read_one(**row), read_one(**row, remat="full")
    assert (chosen.remat.name, chosen.numerics.gradients, given.numerics.gradients) == ("none", "bf16", "fp32")
    assert "gradients not given: chose bf16" in map(str, chosen.notes)
