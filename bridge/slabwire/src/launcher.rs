//! What the launcher's environment says about this process.

use std::collections::HashMap;

use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Launch {
    pub rank: usize,
    pub size: usize,
    /// The same on all ranks of a launch, and different for the next. Empty if the launcher offers none.
    pub id: String,
}

struct Launcher {
    rank: &'static str,
    /// The first that is set counts.
    sizes: &'static [&'static str],
    id: &'static [&'static str],
}

/// Innermost first: torchrun may run under mpiexec, and mpiexec in a Slurm step.
const LAUNCHERS: [Launcher; 6] = [
    Launcher {
        rank: "RANK",
        sizes: &["WORLD_SIZE"],
        id: &["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"],
    },
    Launcher { rank: "OMPI_COMM_WORLD_RANK", sizes: &["OMPI_COMM_WORLD_SIZE"], id: &["PMIX_NAMESPACE"] },
    Launcher {
        rank: "PMI_RANK",
        sizes: &["PMI_SIZE", RANK_COUNT],
        id: &["PMI_JOBID", "PMI_KVSNAME", "PALS_APID", "I_MPI_HYDRA_UUID"],
    },
    // The last two are Fujitsu's. The very last is the size of the batch job, which a launch need not fill.
    Launcher {
        rank: "PMIX_RANK",
        sizes: &[
            "PMIX_SIZE",
            "SLURM_STEP_NUM_TASKS",
            RANK_COUNT,
            "OMPI_MCA_orte_ess_num_procs",
            "PJM_MPI_PROC",
        ],
        id: &["PMIX_NAMESPACE"],
    },
    // Not SLURM_NTASKS: a batch script has that too, though what it runs directly is one process.
    Launcher { rank: "SLURM_PROCID", sizes: &["SLURM_STEP_NUM_TASKS"], id: &["SLURM_STEP_ID"] },
    Launcher { rank: "PALS_RANKID", sizes: &[RANK_COUNT], id: &["PALS_APID"] },
];

/// A job script gives the size in this, for a launcher that exports only a rank.
const RANK_COUNT: &str = "SLABWIRE_RANK_COUNT";

/// These are the same in every launch of one batch job, whichever launcher runs inside it.
const BATCH_ID: [&str; 4] = ["SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "PJM_JOBID"];

/// Says whether a job is the whole launch, or one application of a line such as `mpiexec A : B`. No process can see
/// which is meant, since two executables may well be one job.
const SCOPE: &str = "SLABWIRE_JOB_SPANS";

/// Open MPI lists the size of each application here. Its `OMPI_FIRST_RANKS` is of no use: version 4.1 fills it with zeros.
const APPLICATION_SIZES: &str = "OMPI_APP_CTX_NUM_PROCS";

/// MPICH's mpiexec puts no id in the environment. But the address at which it listens is unique while it runs,
/// and is an argument of each node's proxy, from which the ranks descend.
pub(crate) fn hydra_id() -> Option<String> {
    let parent = |pid: &String| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix("PPid:")?.trim().to_owned()))
    };
    std::iter::successors(Some("self".to_owned()), parent).take(16).find_map(|pid| {
        let command = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let address = command.split_once("hydra_pmi_proxy\0--control-port\0")?.1;
        address.split('\0').next().map(str::to_owned)
    })
}

/// This process's rank, as its launcher has it.
pub fn launched_rank() -> Result<usize> {
    Ok(detect(&environment().collect())?.map_or(0, |launch| launch.rank))
}

pub(crate) fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
}

impl Launcher {
    fn id_in(&self, environment: &HashMap<String, String>) -> String {
        let parts = BATCH_ID.iter().chain(self.id).filter_map(|name| Some(&**environment.get(*name)?));
        Vec::from_iter(parts).join(".")
    }
}

/// The id of a launch whose size only the program's MPI knows.
pub(crate) fn id_of_unsized(environment: &HashMap<String, String>) -> Option<String> {
    let launcher =
        LAUNCHERS.iter().find(|own| own.rank.starts_with('P') && environment.contains_key(own.rank))?;
    Some(launcher.id_in(environment))
}

/// `None` if no launcher started this process.
pub(crate) fn detect(environment: &HashMap<String, String>) -> Result<Option<Launch>> {
    let number = |name: &str| {
        let value = &environment[name];
        value.trim().parse().map_err(|_| {
            Error::Config(format!("{name}={value:?} is not a number; unset it, or give rank and size"))
        })
    };
    let mut unsized_rank = None;
    for launcher in LAUNCHERS.iter().filter(|launcher| environment.contains_key(launcher.rank)) {
        let Some(size) = launcher.sizes.iter().find(|size| environment.contains_key(**size)) else {
            // `RANK` alone may be anyone's variable, and SLURM_PROCID alone is a batch script.
            unsized_rank = unsized_rank.or(Some(launcher.rank).filter(|rank| rank.starts_with('P')));
            continue;
        };
        let whole =
            Launch { rank: number(launcher.rank)?, size: number(size)?, id: launcher.id_in(environment) };
        return match environment.get(SCOPE).map(String::as_str) {
            None | Some("launch") => Ok(Some(whole)),
            // torchrun starts one program, so its launch is one application.
            Some("application") if launcher.rank == "RANK" => Ok(Some(whole)),
            Some("application") => within_application(whole, environment).map(Some),
            Some(other) => Err(Error::Config(format!(
                "{SCOPE}={other:?} is not understood; use \"launch\" or \"application\""
            ))),
        };
    }
    match unsized_rank {
        Some(rank) => Err(Error::Config(format!(
            "the launcher sets {rank} but no size; set {RANK_COUNT} to the number of ranks, or give a communicator"
        ))),
        None => Ok(None),
    }
}

/// The applications have consecutive ranks, in the order of the line.
fn within_application(whole: Launch, environment: &HashMap<String, String>) -> Result<Launch> {
    let listed = environment.get(APPLICATION_SIZES).map_or("", String::as_str);
    let sizes: Vec<u32> = listed.split_whitespace().map_while(|size| size.parse().ok()).collect();
    if sizes.iter().map(|&size| size as usize).sum::<usize>() == whole.size {
        let mut rank = whole.rank;
        for size in sizes.into_iter().map(|size| size as usize) {
            if rank < size {
                return Ok(Launch { rank, size, id: whole.id });
            }
            rank -= size;
        }
    }
    Err(Error::Config(format!(
        "{SCOPE}=application needs Open MPI's mpiexec, which says how the {} ranks are divided, but \
        {APPLICATION_SIZES} is {listed:?}; give a communicator, or rank and size",
        whole.size
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(variables: &str) -> Result<Option<(usize, usize, String)>> {
        let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        // A comma stands for a space within a value.
        let launch = detect(&pairs.map(|(name, value)| (name.into(), value.replace(',', " "))).collect())?;
        Ok(launch.map(|launch| (launch.rank, launch.size, launch.id)))
    }

    #[test]
    fn the_innermost_launcher_wins() {
        let slurm =
            "SLURM_JOB_ID=7 SLURM_RESTART_COUNT=1 SLURM_STEP_ID=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        assert_eq!(launch(slurm), Ok(Some((1, 2, "7.1.2".into()))));
        let mpi =
            format!("{slurm} OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 PMIX_RANK=5 PMIX_NAMESPACE=n");
        assert_eq!(launch(&mpi), Ok(Some((5, 8, "7.1.n".into()))));
        assert_eq!(launch(&format!("{mpi} RANK=20 WORLD_SIZE=32")), Ok(Some((20, 32, "7.1".into()))));
        assert_eq!(launch("PMI_RANK=0 PMI_SIZE=3"), Ok(Some((0, 3, String::new()))));
    }

    #[test]
    fn a_job_is_one_application_only_if_that_is_asked_for() {
        let place = |rank: usize, more: &str| {
            let line = "OMPI_COMM_WORLD_SIZE=6 OMPI_APP_CTX_NUM_PROCS=2,1,3 OMPI_FIRST_RANKS=0,0,0";
            launch(&format!("{line} OMPI_COMM_WORLD_RANK={rank} {more}"))
                .map(|launch| launch.map(|(rank, size, _)| (rank, size)).unwrap())
        };
        assert_eq!(place(4, ""), Ok((4, 6)));
        let places =
            Vec::from_iter((0..6).map(|rank| place(rank, "SLABWIRE_JOB_SPANS=application").unwrap()));
        assert_eq!(places, [(0, 2), (1, 2), (0, 1), (0, 3), (1, 3), (2, 3)]);
        assert!(place(0, "SLABWIRE_JOB_SPANS=app").unwrap_err().to_string().contains("\"app\""));
        let untold = launch("PMI_RANK=0 PMI_SIZE=3 SLABWIRE_JOB_SPANS=application").unwrap_err();
        assert!(untold.to_string().contains("give a communicator"));
    }

    #[test]
    fn the_launchers_of_intel_fujitsu_and_hpe_are_known() {
        assert_eq!(launch("PMI_RANK=1 PMI_SIZE=2 I_MPI_HYDRA_UUID=u"), Ok(Some((1, 2, "u".into()))));
        let fujitsu = "PJM_JOBID=7 PJM_MPI_PROC=48 PMIX_RANK=3";
        assert_eq!(launch(fujitsu), Ok(Some((3, 48, "7".into()))));
        assert_eq!(launch(&format!("{fujitsu} OMPI_MCA_orte_ess_num_procs=4")), Ok(Some((3, 4, "7".into()))));
        assert_eq!(launch("PALS_RANKID=5 PALS_APID=a SLABWIRE_RANK_COUNT=8"), Ok(Some((5, 8, "a".into()))));
    }

    #[test]
    fn a_batch_script_is_one_process() {
        assert_eq!(launch("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 RANK=3"), Ok(None));
    }

    #[test]
    fn a_rank_without_a_size_is_not_taken_for_a_lone_process() {
        assert!(launch("PMIX_RANK=3").unwrap_err().to_string().contains("PMIX_RANK but no size"));
        assert!(launch("PMI_RANK=x PMI_SIZE=2").unwrap_err().to_string().contains("PMI_RANK=\"x\""));
    }
}
