"""Columns and labels as people hold them give the clean answer, or an error that names them."""

import decimal
import io
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from skselect import HeckmanRegressor, ObservedOnly, PropensityMatcher, bootstrap
from skselect.datasets import make_matching, make_selection

N = 900
DATA = make_selection(N, 3, random_state=0)
X, y = pd.DataFrame(DATA.X, columns=list("abz")), DATA.y
TREATED = make_matching(N, 2, random_state=0)
XT, yt = pd.DataFrame(TREATED.X, columns=list("dab")), TREATED.y
CODES = np.arange(N) % 30


def heckman(frame, **metadata):
    model = HeckmanRegressor(outcome_features=lambda f: [n != "z" for n in pd_names(f)])
    return model.fit(frame, y, **metadata)


def pd_names(frame):
    return frame.column_names if isinstance(frame, pa.Table) else frame.columns


IDS = {
    "uuid": lambda: pd.Series([uuid.UUID(int=int(code) << 100) for code in CODES]),
    "tuple": lambda: pd.Series([divmod(code, 7) for code in CODES]),
    "decimal": lambda: pd.Series([decimal.Decimal(10**17 + int(code)) for code in CODES]),
    "huge": lambda: pd.Series([10**30 + int(code) for code in CODES]),
    "polars decimal": lambda: pl.Series(CODES + 10**17).cast(pl.Decimal(38, 0)),
    "polars int128": lambda: pl.Series(CODES + 10**17).cast(pl.Int128),
    "dates": lambda: pd.Series(pd.Timestamp("2020") + pd.to_timedelta(CODES, "D")),
}


@pytest.mark.parametrize("kind", IDS)
def test_ids_stay_exact(kind):
    ids = IDS[kind]()
    assert_allclose(heckman(X, clusters=ids).coef_se_, heckman(X, clusters=CODES).coef_se_)
    frame = (
        XT.assign(g=ids) if isinstance(ids, pd.Series) else pl.from_pandas(XT).with_columns(g=ids)
    )
    matcher = PropensityMatcher("d", exact="g", propensity_features=["a", "b"], support="range")
    assert matcher.fit(frame, yt).effect_ == pytest.approx(
        matcher.fit(XT.assign(g=CODES), yt).effect_
    )


def test_128_bit_integers_beside_text():
    frame = X.assign(k=CODES, side=np.where(CODES % 2, "left", "right"))
    wide = pl.from_pandas(frame).with_columns(pl.col("k").cast(pl.Int128))
    assert_allclose(heckman(wide).coef_, heckman(frame).coef_)


@pytest.mark.parametrize("levels", [["lo", "mid", "hi"], [5, 10, 15]])
@pytest.mark.parametrize("in_pandas", [False, True])
def test_arrow_dictionaries_keep_their_order_and_type(levels, in_pandas):
    frame = X.assign(k=pd.Categorical.from_codes(CODES % 3, levels))
    whole = pa.Table.from_pandas(frame)
    table = pa.concat_tables([whole.slice(0, 400), whole.slice(400)])
    table = table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table
    expected = heckman(frame)
    assert list(heckman(table).outcome_feature_names_) == list(expected.outcome_feature_names_)
    assert_allclose(expected.predict(table), expected.predict(frame))


def test_nested_columns_are_named_or_skipped():
    for frame in (
        XT.assign(k=[{"a": 1}] * N),
        pl.from_pandas(XT).with_columns(k=pl.Series([{"a": 1}] * N)),
        XT.assign(k=IDS["uuid"]()),
    ):
        with pytest.raises(ValueError, match="'k' holds .* objects"):
            PropensityMatcher("d").fit(frame, yt)
        matcher = PropensityMatcher("d", propensity_features=["a", "b"]).fit(frame, yt)
        assert "Not compared" in matcher.balance(frame).notes[-1]


def test_lazy_frames_ask_to_be_collected():
    lazy = pl.from_pandas(X).lazy()
    for call in (HeckmanRegressor().fit, ObservedOnly(Ridge()).fit):
        with pytest.raises(ValueError, match="collect"):
            call(lazy, y)
    with pytest.raises(ValueError, match="collect"):
        bootstrap(HeckmanRegressor(), lazy, y)


@pytest.mark.parametrize("model", [HeckmanRegressor(outcome_features=[0]), ObservedOnly(Ridge())])
@pytest.mark.parametrize("labels", [range(3), pd.MultiIndex.from_product([["p"], list("abz")])])
def test_labels_that_are_not_strings_are_checked(model, labels):
    frame = X.set_axis(labels, axis=1)
    model.fit(frame, y)
    assert_allclose(model.predict(frame), model.predict(frame.to_numpy()))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_a_number_that_is_both_a_label_and_a_position_is_refused():
    with pytest.raises(ValueError, match="position of one column and the label of another"):
        HeckmanRegressor(outcome_features=[1]).fit(X.set_axis([1, 2, 3], axis=1), y)
    with pytest.raises(ValueError, match="mix strings"):
        HeckmanRegressor().fit(X.set_axis(["a", 1, 2], axis=1), y)
    model = HeckmanRegressor(outcome_features=[0, 1]).fit(X.set_axis([10, 11, 12], axis=1), y)
    assert_allclose(model.coef_, heckman(X).coef_)


QUANTITIES = ["{}.0 $", "{} £", "¥{}", "USD {}", "{} kg", "{}km/h", "{}\xa0000", "({}.5)", "-${}"]
QUANTITIES += ["2020-01-{:02d}", "{}/1/2020 10:00", "{} Jan 2020", "Jan {}, 2020", "10:{:02d}"]


@pytest.mark.parametrize("form", QUANTITIES)
def test_quantities_as_text_are_refused(form):
    text = pd.Series([form.format(code) for code in 1 + CODES % 5])
    with pytest.raises(ValueError, match="'k' holds numbers as text.*categorical dtype"):
        heckman(X.assign(k=text))
    assert len(heckman(X.assign(k=text.astype("category"))).coef_) == 6


@pytest.mark.parametrize("form", ["site{}", "Q{}", "group {}", "{}th", "{}0-64", "{}. Good"])
def test_labels_with_digits_are_categories(form):
    assert len(heckman(X.assign(k=[form.format(code) for code in 1 + CODES % 5])).coef_) == 6


def test_tables_print_on_any_console_and_save_to_parquet():
    for table in (heckman(X).summary(), PropensityMatcher("d").fit(XT, yt).summary()):
        assert str(table).isascii()
        stored = pd.read_parquet(io.BytesIO(table.to_frame().to_parquet()))
        assert_allclose(stored["estimate"], table["estimate"])
