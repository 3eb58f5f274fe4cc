"""Files that the release wrote or read open whole. make_fixtures.py says how they were made."""

import re
import shutil

import pytest

import slabwire
from builds import FIXTURES, NEW


@pytest.fixture
def files(site):
    """The site, with a copy of the fixtures. Git does not keep their modes."""
    shutil.copytree(FIXTURES, site.folder, dirs_exist_ok=True)
    for path in site.folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    # The hub of the coupling file is moved to a port that is free.
    coupling = site.folder / "run.toml"
    coupling.write_text(coupling.read_text().replace("127.0.0.1:7100", NEW.start_hub(site, SLABWIRE_HUB="")))
    return site


def replay(site, pattern, *options):
    """Returns the program, and the run's id as the spool's folder has it."""
    (folder,) = site.folder.glob(pattern)
    run = int(folder.name.rpartition("-")[2], 16)
    return site.start(NEW.command, "replay", "run.toml", folder, *options), f"{run:x}"


def test_the_coupling_file_names_its_hub_and_the_readers_that_steps_are_kept_for(files):
    writer = NEW.start(files, "write", 3, steps=2)
    writer.wait_for("written")
    for job in ("early", "late"):
        assert NEW.start(files, "read", 1, {"route": "hub"}, job=job).report()["steps"] == [0, 1]
    writer.finish()


def test_each_setting_of_the_tuned_file_is_read(files, coupling):
    tuned = files.folder / "run.tuned.toml"
    text = tuned.read_text()
    slabwire.Reader(coupling).close()
    for name in ("transport", "links", "chunk_size", "packet_size"):
        tuned.write_text(re.sub(rf'(?m)^{name} = "', f'{name} = "no ', text))
        with pytest.raises(slabwire.ConfigError, match=rf"{name} = .*run\.tuned\.toml"):
            slabwire.Reader(coupling)


def test_a_sealed_spool_resumes_at_the_marks_of_its_writer_and_of_an_earlier_replay(files):
    program, run = replay(files, "sealed/sim-*")
    early = NEW.start(files, "read", 2, job="early")
    late = NEW.start(files, "read", 1, job="late")
    assert early.report() == {"steps": [3, 4], "runs": [run], "lost": None}
    assert late.report() == {"steps": [1, 3, 4], "runs": [run], "lost": None}
    program.finish()


def test_a_sealed_spool_is_served_again_from_its_first_step(files):
    replay(files, "sealed/sim-*", "--again")
    assert NEW.start(files, "read", 3, job="late").report()["steps"] == [0, 1, 3, 4]


def test_the_spool_of_a_narrowed_reader_is_served(files):
    program, _ = replay(files, "sealed/sim+thin-*")
    assert NEW.start(files, "read_narrowed", 1).report()["steps"] == [0, 1, 3, 4]
    program.finish()


def test_an_unsealed_spool_gives_its_whole_steps_and_then_the_loss(files):
    program, run = replay(files, "unsealed/sim-*")
    report = NEW.start(files, "read", 2, job="late").report()
    assert (report["steps"], report["runs"], report["lost"][0]) == ([0, 1, 3], [run], "sim")
    program.finish(succeeds=False)


def test_every_key_of_the_plan_and_of_the_profile_has_its_effect(files):
    output = files.run(NEW.command, "submit", "plan.toml", "--dry-run")
    of_the_profile = [
        "A cluster that does not exist",
        "Everything is untried.",
        "#PBS -q slow",
        "select=2:kind=fat",
    ]
    of_the_profile += ["gcc/13", "ulimit -s unlimited", "#PBS -l note=sim-2-slow-02:30:00", "ib7"]
    of_the_profile += ["/projects/site-account"]
    of_the_plan = ["me@127.0.0.1", "first-prefix", "127.0.0.2:7101", "second-folder", "SLABWIRE_KEEP_FOR"]
    of_the_plan += ["launch -n 8 -ppn 4 slabwire-sim run.toml --size 32", "--frames 'my frames'"]
    of_the_plan += [
        f"#SBATCH --{option}"
        for option in ("time=00:10:00", "account=job-account", "partition=short", "gpus=4")
    ]
    assert [phrase for phrase in of_the_profile + of_the_plan if phrase not in output] == []
    script = ["script", "run.toml", "--site", "profile.toml", "--time", "1h"]
    assert "account" in files.run(NEW.command, *script, "--", "sim", succeeds=False)
    # A plan has its own spool and hubs, so these two keys show only in a script.
    output = files.run(NEW.command, *script, "--account", "A1", "--", "sim")
    assert "/scratch/A1/spool" in output and "SLABWIRE_PROXY=127.0.0.1:3128" in output.replace("'", "")
