"""Job scripts for every site, and plans, as far as they go without a cluster."""

import json
import os
import re
import subprocess
import sys

import pytest

from conftest import need
from networks import SLABWIRE
from sites import BIN, ROOT, eventually

SITES = sorted(file.stem for file in (ROOT / "bridge/cli/sites").iterdir())
AWKWARD = [
    "a b",
    "",
    ":",
    "$HOME",
    "`id`",
    "it's",
    '"',
    "\\",
    "~/x",
    "*",
    "é “x”",
    "a\r\nb",
    "\n#SBATCH -N 9",
    "\udcff",
    "{{ ranks }}",
    "!x",
]
ECHO = [sys.executable, "-c", "import json, sys; json.dump(sys.argv[1:], open('words', 'w'))"]


def script(site, name, *options, command=("./sim",), succeeds=True, **environment):
    job = ("--nodes", 2, "--ranks", 8, "--time", "10m", "--account", "A1")
    return site.run(
        SLABWIRE,
        "script",
        "run.toml",
        "--site",
        name,
        *(options or job),
        "--",
        *command,
        succeeds=succeeds,
        **environment,
    )


def shellcheck(text):
    result = subprocess.run(["shellcheck", "-"], input=text, text=True, capture_output=True)
    assert result.returncode == 0, result.stdout


def secret(site):
    return re.search(r'secret = "(.*)"', (site.folder / "run.toml").read_text())[1]


@pytest.mark.parametrize("name", SITES)
def test_every_site_s_scripts_pass_shellcheck_and_hold_no_secret(site, name):
    assert len(SITES) == 11 and name in site.run(SLABWIRE, "sites")
    jobs = (
        '[[job]]\nname = "%s"\nsite = "%s"\ntime = "1h"\naccount = "A1"\ncommand = "slabwire-view run.toml"\n'
    )
    (site.folder / "plan.toml").write_text(
        f'[site.far]\nprofile = "{name}"\nssh = "127.0.0.1"\nprefix = "a b"\n'
        + jobs % ("sim", "local")
        + jobs % ("view", "far")
    )
    dry = site.run(SLABWIRE, "submit", "plan.toml", "--dry-run")
    copied = re.findall(r"^#!/bin/bash.*?(?=^END$)", dry, re.M | re.S)
    assert len(copied) == 4 and secret(site) not in dry and not list(site.folder.glob("*.sh"))
    steps = ["#!/bin/bash\n" + step for step in re.findall(r"^\($.*?^\)$", dry, re.M | re.S)]
    assert len(steps) > 8
    for text in [
        script(site, name),
        script(site, name, command=AWKWARD),
        script(site, name, command=AWKWARD[3:]),
        *copied,
        *set(steps),
    ]:
        shellcheck(text)
        assert secret(site) not in text and "\r" not in text


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        (
            "perlmutter",
            [
                "#SBATCH --ntasks=8",
                "#SBATCH --time=00:10:00",
                "#SBATCH --account=A1",
                "#SBATCH --qos=regular",
                "srun ./sim",
            ],
        ),
        (
            "polaris",
            [
                "#PBS -l select=2:system=polaris",
                "#PBS -A A1",
                'cd "$PBS_O_WORKDIR" || exit',
                "mpiexec -n 8 -ppn 4 ./sim",
            ],
        ),
        (
            "fugaku",
            [
                "#PJM -L node=2",
                "#PJM -L rscgrp=small",
                "#PJM --mpi max-proc-per-node=4",
                "#PJM -g A1",
                "#PJM -L elapse=00:10:00",
            ],
        ),
    ],
)
def test_each_scheduler_gets_its_directives(site, name, lines):
    assert set(lines) <= set(script(site, name).splitlines())


@pytest.mark.parametrize("words", [AWKWARD, AWKWARD[3:]])
def test_arguments_stay_literal(site, words):
    (site.folder / "job.sh").write_text(script(site, "local", "--ranks", 1, command=[*ECHO, *words]))
    site.run("bash", "job.sh")
    assert json.loads((site.folder / "words").read_text()) == words


def test_jobs_on_one_machine_do_not_share_open_mpi_s_folder(site):
    command = ["printenv", "OMPI_MCA_orte_top_session_dir"]
    (site.folder / "job.sh").write_text(script(site, "local", "--ranks", 1, command=command))
    base = str(site.folder)
    first, second = (site.run("bash", "job.sh", OMPI_MCA_orte_tmpdir_base=base) for _ in range(2))
    assert first != second
    assert f"{base}/ompi." in first


def test_a_user_s_profile_is_one_short_file_however_it_is_saved(site):
    text = 'like = "slurm"\nqueue = "short"\nmodules = ["gcc/13"]\ninterface = "ib0"\nsetup = ["""a\nb"""]\n'
    folder = site.folder / "ré glages/slabwire/sites"
    folder.mkdir(parents=True)
    (folder / "ours.toml").write_text(text)
    clean = script(site, "ours", XDG_CONFIG_HOME=str(folder.parents[1]))
    assert {"#SBATCH --partition=short", "module load gcc/13 || exit"} <= set(
        clean.splitlines()
    ) and "INTERFACE=ib0" in clean
    (folder / "ours.toml").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert script(site, "ours", XDG_CONFIG_HOME=str(folder.parents[1])) == clean
    with (site.folder / "run.toml").open("a") as file:
        print('interface = "eth1"', file=file)
    assert "INTERFACE" not in script(site, folder / "ours.toml")


def test_mistakes_are_named_with_their_remedies(site):
    for name, options, phrase in [
        ("perlmuter", (), "choose among local"),
        ("lumi", ("--time", "1h"), "needs an account"),
        ("lumi", ("--time", "1h", "--account", ""), "needs an account"),
        ("slurm", ("--nodes", 1), "needs a time limit"),
        ("slurm", ("--time", "10"), '"10" is not understood'),
        ("slurm", ("--time", "1h", "--nodes", 4, "--ranks", 2), "2 ranks on 4 nodes"),
        ("slurm", ("--time", "1h", "--job", "a b"), '"a b" cannot name'),
        ("slurm", ("--time", "1h", "--account", "a\nrm"), "the account"),
        ("slurm", ("--time", "1h", "--directive", "-C a\nrm"), "not one line"),
        ("run.toml", (), "needs `like`"),
    ]:
        assert phrase in script(site, name, *options, succeeds=False)
    twice = ("script", "run.toml", "--site", "slurm", "--job", "a", "--time", "1h", "--", "mpirun", "sim")
    assert 'begins with "mpirun", but the script puts "srun"' in site.run(SLABWIRE, *twice, succeeds=False)
    (site.folder / "plan.toml").write_text('[[job]]\nname = "a"\nsite = "local"\nrank = 2\n')
    assert re.search(
        "line 4: unknown field `rank`.*`ranks`", site.run(SLABWIRE, "submit", "plan.toml", succeeds=False)
    )
    assert secret(site) not in site.run(SLABWIRE, "submit", "run.toml", succeeds=False)
    (site.folder / "plan.toml").write_text(
        'keep_for = ["movie"]\n[[job]]\nname = "movie"\nsite = "local"\ncommand = "slabwire-view run.toml"\n'
    )
    assert "add --job movie" in site.run(SLABWIRE, "submit", "plan.toml", succeeds=False)


def test_a_plan_leaves_the_user_s_files_and_other_plans_alone(site):
    (site.folder / "sim.sh").write_text("umask >mask\n")
    text = '[site.local]\nfolder = "$WHERE"\nprefix = "prefix"\n'
    text += '[[job]]\nname = "sim"\nsite = "local"\ncommand = "bash sim.sh"\n'
    (site.folder / "prefix").mkdir()
    (site.folder / "prefix/bin").symlink_to(BIN)
    for plan in ("a.toml", "b.toml"):
        (site.folder / plan).write_text(text)
    site.run(SLABWIRE, "submit", "a.toml", WHERE=str(site.folder))
    eventually((site.folder / "sim.exit").exists, "the job")
    assert (site.folder / "mask").read_text() == site.run("bash", "-c", "umask")
    for command in ("submit", "cancel"):
        assert "belongs to the plan" in site.run(
            SLABWIRE, command, "b.toml", succeeds=False, WHERE=str(site.folder)
        )
    assert "--time=00:10:00" in script(site, "slurm", "--time", "10M")


def test_a_plan_saved_on_windows_runs_on_this_machine_and_is_cancelled(site):
    plan = site.folder / "mes données" / "plan d'été.toml"
    plan.parent.mkdir()
    text = """coupling = "cou plé.toml"
[[job]]
name = "sim"
site = "local"
ranks = 2
command = "slabwire-sim 'cou plé.toml' --size 8 --steps 1000000000"
[[job]]
name = "view"
site = "local"
command = ["slabwire-view", "cou plé.toml", "--frames", "frames"]
"""
    plan.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())

    def slabwire(*words, **options):
        return site.run(SLABWIRE, words[0], plan, *words[1:], PATH=f"{BIN}:{os.environ['PATH']}", **options)

    try:
        assert "Submitted view at local" in slabwire("submit")
        eventually(lambda: list(plan.parent.glob("frames/*.png")), "a frame")
        assert re.search(r"sim +local +\d+ +running(.|\n)*sim writes on 2 ranks", slabwire("status"))
        assert "still in the queue" in slabwire("submit", succeeds=False)
        assert "the files begin at" in slabwire("logs", "view") or "step-000000.png" in os.listdir(
            plan.parent / "frames"
        )
    finally:
        assert slabwire("cancel").count("Cancelled") == 2
    eventually(
        lambda: all("ended" in job["state"] for job in json.loads(slabwire("status", "--json"))["queue"]),
        "the end",
    )


def test_sites_says_what_was_checked_and_what_was_never_run(site):
    listed = site.run(SLABWIRE, "sites")
    assert len(re.findall(r"^ +Checked: \w", listed, re.M)) == len(SITES)
    assert listed.count("Never run: No job has been submitted there") == 8


def test_a_job_for_fugaku_names_its_volume_and_its_ranks_output_is_shown(site):
    need(os.geteuid() == 0, "root, for a folder at the top")
    fakes = site.folder / "fakes/bin"
    fakes.mkdir(parents=True)
    (fakes / "slabwire").symlink_to(SLABWIRE)
    pjsub = (
        'echo "$@" >arguments; mkdir -p output.77/0/1; echo from-rank-0 >output.77/0/1/stdout.1.0; echo 77'
    )
    for name, text in {"pjsub": pjsub, "pjstat": "true"}.items():
        (fakes / name).write_text(f"#!/bin/sh\n{text}\n")
        (fakes / name).chmod(0o755)
    plan = '[site.f]\nprofile = "fugaku"\nssh = ""\nprefix = "fakes"\nfolder = "/vol0206/data/g/me"\naccount = "g"\n'
    (site.folder / "plan.toml").write_text(
        plan + '[[job]]\nname = "a"\nsite = "f"\ntime = "1m"\ncommand = "./a"\n'
    )
    # A root of its own has the volume, and all else of the real one.
    commands = f"cd {site.folder}; {SLABWIRE} submit plan.toml; {SLABWIRE} logs plan.toml"
    commands += "; cat /vol0206/data/g/me/arguments"
    enter = """mkdir root; mount -t tmpfs none root
    for top in /*; do [ ! -d "$top" ] || { mkdir "root$top"; mount --rbind "$top" "root$top"; }; done
    exec chroot root sh -ec "$0" """
    output = site.run("unshare", "--mount", "sh", "-ec", enter, commands)
    assert "from-rank-0" in output and "-x PJM_LLIO_GFSCACHE=/vol0002 -z jid" in output


def test_doctor_names_a_setup_line_that_bash_cannot_read(site):
    (site.folder / "ours.toml").write_text('like = "local"\nsetup = [\'export TOKEN="hunter2\']\n')
    plan = '[site.local]\nprofile = "ours.toml"\n[[job]]\nname = "a"\nsite = "local"\ncommand = "true"\n'
    (site.folder / "plan.toml").write_text(plan)
    output = site.run(SLABWIRE, "doctor", "plan.toml", succeeds=False, PATH=f"{BIN}:{os.environ['PATH']}")
    assert "Change `setup` in the profile" in output and "hunter2" not in output


def test_a_plan_through_files_needs_a_shared_folder_and_no_hub(site):
    plan = "".join(
        f'[site.{name}]\nprofile = "local"\nssh = ""\nfolder = "{name}"\n'
        f'[[job]]\nname = "{name}"\nsite = "{name}"\ncommand = "slabwire-{name} run.toml {options}"\n'
        for name, options in {"sim": "--size 8 --steps 2", "view": "--policy all --frames frames"}.items()
    )
    (site.folder / "plan.toml").write_text(plan)
    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    with (site.folder / "run.toml").open("a", buffering=1) as file:
        print('transport = "files"\nkeep_for = "view"', file=file)
        assert "set `exchange`" in site.run(SLABWIRE, "submit", "plan.toml", succeeds=False, **path)
        print(f'exchange = "{site.folder}/common"', file=file)
    assert "hub" not in site.run(SLABWIRE, "submit", "plan.toml", **path).replace(str(site.folder), "")
    eventually(
        lambda: all((site.folder / name / f"{name}.exit").exists() for name in ("sim", "view")), "the jobs"
    )
    assert len(list(site.folder.glob("view/frames/*.png"))) == 2
