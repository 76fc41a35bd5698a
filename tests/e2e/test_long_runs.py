"""What is dropped so that a service levels off is never something that is still needed."""
import shutil

from support import churn
from support.build import SANITIZED
from support.profiling import profile_command
from support.pythons import STEADY, python


def profile_churn(*arguments, **options):
    shutil.copy(churn.template(), "template")
    command = [python("3.11"), "-S", churn.SCRIPT, "./template", 8, 0.3]
    return profile_command(command, *arguments, env=STEADY, **options)[0]


def test_names_stay_right_while_unused_ones_are_freed():
    profile = profile_churn("--max-rows", 1200, "--by", "region,type", program=SANITIZED)
    for number in range(8):
        for function in churn.FUNCTIONS:
            row = profile.row(region=f"new{number:08}:work_{number:08}_{function}")
            assert row["bytes"] == 8192 + function
    assert "folded-rows" in [each["kind"] for each in profile.diagnostics]
    assert not profile.rows(region="[unknown]") and not profile.rows(type="[unknown]")


def test_gc_rows_of_ended_processes_are_merged_and_keep_their_sum():
    def full_collections(profile):
        return sum(row["collections"] for row in profile["gc"] if row["generation"] == 2)

    whole, merged = profile_churn("--gc-only"), profile_churn("--gc-only", "--max-rows", 3)
    assert len(whole["gc"]) >= 8 * 3 and len(merged["gc"]) <= 3 * 3
    assert full_collections(merged) == full_collections(whole) >= 8
