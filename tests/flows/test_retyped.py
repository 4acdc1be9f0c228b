import polars as pl
import pytest

from qaeguard.flows import read, synthetic_traffic


def test_another_letter_case_and_spaces_after_commas_give_the_same_flows(tmp_path):
    table = synthetic_traffic(50, seed=0)
    table.write_csv(tmp_path / "clean.csv")
    retyped = table.with_columns(
        pl.col("proto", "service").cast(pl.String).str.to_uppercase(),
        pl.col("conn_state").cast(pl.String).str.to_lowercase(),
    )
    (tmp_path / "retyped.csv").write_text(retyped.write_csv().replace(",", ", "))
    clean, other = read(tmp_path / "clean.csv"), read(tmp_path / "retyped.csv")
    assert other.features.equals(clean.features)
    assert other.identity.drop("file").equals(clean.identity.drop("file"))


def test_a_sensors_row_without_any_feature_is_rejected(tmp_path):
    header, *rows = synthetic_traffic(5, seed=0).write_csv().splitlines()
    (tmp_path / "a.csv").write_text(
        "\n".join([header, "1700000000" + "," * header.count(","), *rows])
    )
    with pytest.warns(UserWarning, match="line 2: describes no flow"):
        assert len(read(tmp_path / "a.csv")) == 5
