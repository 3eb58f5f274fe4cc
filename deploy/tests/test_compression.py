"""Compression between a writer and a reader, on the output of a real climate model."""

import iris_sample_data
import netCDF4
import numpy as np
import pytest

import slabwire
from test_meshes import ranks_of

FILL = np.float32(1e20)


def temperatures():
    with netCDF4.Dataset(f"{iris_sample_data.path}/A1B_north_america.nc") as file:
        field = file["air_temperature"][:].data
    field[:, :9, :12] = FILL
    field[7, 20, 20] = np.nan
    return field


@pytest.mark.parametrize(
    ("setting", "selection", "least_ratio"),
    [("0.1%", ..., 8), ("0.05", ..., 8), ("0.1%", np.s_[::-3, 5:, ::2], 4), ("lossless", ..., 1.8)],
)
def test_the_bound_holds_for_every_value_and_fill_values_are_exact(coupling, setting, selection, least_ratio):
    field = temperatures()
    bound = {"0.1%": 1e-3 * np.ptp(field[field < FILL]), "0.05": 0.05, "lossless": 0}[setting]
    with (
        ranks_of(slabwire.Writer, coupling, 2, keep_for=["view"]) as writers,
        slabwire.Reader(coupling, policy="all", compression=setting) as reader,
    ):
        for rank, writer in enumerate(writers):
            writer.describe("T", _FillValue=FILL)
            with writer.step() as step:
                step.put("T", field[120 * rank :][:120], field.shape, (120 * rank, 0, 0))
        reader.subscribe("T", selection)
        arrived = reader.next(60)["T"]
        assert arrived.nbytes / reader.received_bytes > least_ratio
    sent = field[selection]
    assert np.array_equal(arrived == FILL, sent == FILL)
    assert np.array_equal(np.isnan(arrived), np.isnan(sent))
    assert bound / 2 <= np.nanmax(np.abs(arrived.astype(float) - sent)) <= bound


def test_a_relative_bound_is_not_widened_by_a_stale_halo_or_an_offset_or_many_fill_values(coupling):
    u = np.random.default_rng(1).random(100_000)
    marked = np.where(u < 0.1, 1e20, u)
    turning = 1000 + np.exp(6j * u)
    with (
        ranks_of(slabwire.Writer, coupling, 2, keep_for=["view"]) as writers,
        slabwire.Reader(coupling, policy="all", compression="0.1%") as reader,
    ):
        writers[0].describe("marked", _FillValue=-1.0, missing_value=[-2.0, -3, 1e20])
        with writers[0].step() as step:
            step.put("u", u[:60_000], u.shape, (0,))
            step.put("marked", marked)
            step.put("turning", turning)
        with writers[1].step() as step:
            step.put("u", np.concatenate([np.full(10_000, 1e6), u[60_000:]]), u.shape, (50_000,))
        step = reader.next(60)
        assert 0 < np.abs(step.get("u") - u).max() <= 1e-3
        assert np.array_equal(step.get("marked"), marked) and np.array_equal(step.get("turning"), turning)
