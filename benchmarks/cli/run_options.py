"""The options of the commands that run trials, and the launch that they ask for."""

from benchmarks.cli.option_classes import Options, option
from benchmarks.cli.options import AbOptions, ClusterOptions, JsonOption, PacingOptions, StoreOption
from benchmarks.errors import InputError
from benchmarks.runs.launch_options import Destination, Detach, Follow, InCluster, LaunchOptions


class DurationOption(Options):
    duration: str | None = option(
        "--duration", sets="duration", metavar="TIME", help="How long each trial runs, such as 90s, 72h or 2w."
    )


class SupervisorOptions(Options):
    supervisor_image: str | None = option(
        "--supervisor-image",
        metavar="IMAGE",
        envvar="SLICEBENCH_SUPERVISOR_IMAGE",
        show_envvar=True,
        help="An image that holds slicebench.",
    )
    supervisor_service_account: str | None = option(
        "--supervisor-service-account",
        metavar="NAME",
        help="An existing one. By default one is made, with the least rights.",
    )
    no_probe: bool = option("--no-probe", is_flag=True, help="Do not first prove that a pod can write to the store.")

    def supervisor(self) -> InCluster:
        return InCluster(self.supervisor_image, self.supervisor_service_account, probe=not self.no_probe)


class ResumeOptions(SupervisorOptions, StoreOption, JsonOption):
    retry_failed: bool = option("--retry-failed", is_flag=True, help="Run again the trials that did not succeed.")
    in_cluster: bool = option("--in-cluster", is_flag=True, help="Have a Job on the cluster drive the run, and leave.")

    def destination(self) -> Destination:
        if self.in_cluster:
            return self.supervisor()
        if self.supervisor_service_account or self.no_probe:
            raise InputError("--supervisor-service-account and --no-probe are for a supervisor. Add --in-cluster.")
        return Follow()


class RunOptions(AbOptions, ClusterOptions, PacingOptions, ResumeOptions):
    detach: bool = option("--detach", is_flag=True, help="Send every trial to the cluster at once, and leave.")
    run_id: str | None = option("--run-id", metavar="ID", help="Name the run. The same id again resumes it.")
    check: bool = option("--check", is_flag=True, help="First check the flags, params and memory.")
    libtpu: str | None = option(
        "--libtpu", metavar="VERSION|PATH", help="The libtpu that checks TPU flags: your image's."
    )
    dry_run: bool = option("--dry-run", is_flag=True, help="Print one JobSet for each trial, and run nothing.")

    def destination(self) -> Destination:
        destination = super().destination()
        if not self.detach:
            return destination
        if self.in_cluster:
            raise InputError("--in-cluster already lets you leave, and paces the trials too. Drop --detach.")
        return Detach()

    def for_launch(self) -> LaunchOptions:
        return LaunchOptions(
            destination=self.destination(),
            dry_run=self.dry_run,
            store=self.store,
            run_id=self.run_id,
            retry_failed=self.retry_failed,
            check=self.check,
            libtpu=self.libtpu,
        )
