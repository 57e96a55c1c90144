"""Driving a run from this process, on the back end that it names."""

from benchmarks.errors import InputError
from benchmarks.experiments import strategy_for
from benchmarks.loop.driver import Driver
from benchmarks.loop.progress import Progress
from benchmarks.planning.recipients import learn_urls
from benchmarks.runs.admission import admit, check_trials
from benchmarks.runs.announcements import announce_limits_without_a_client, describe_start
from benchmarks.runs.backends import open_backend
from benchmarks.runs.launch_options import Detach, InPod, LaunchOptions
from benchmarks.runs.read import store_conclusion
from benchmarks.runs.start import NewRun, same_run
from benchmarks.spec.secrets import Secrets
from benchmarks.store.lease import Lease
from benchmarks.store.runs import Store, StoredRun
from benchmarks.trainers.registry import MissingTrainer, trainer_of


def start(new_run: NewRun, store: Store, progress: Progress) -> StoredRun:
    """Check, store and drive a new run. If the store already has this very run, go on with that."""
    secrets = new_run.plan.secrets
    if existing := same_run(store, new_run):
        resume(existing, new_run.options, progress, secrets)
        return existing
    with open_backend(new_run.record, store) as backend:
        run = store.create(admit(new_run, store, backend, progress))
        if run:
            with Lease(run) as lease:
                driver = Driver(run, strategy_for(run.record), backend, lease, secrets, progress)
                _drive(driver, new_run.options, progress)
            return run
    # Another client has stored a run of this id while this one was being checked.
    return start(new_run, store, progress)


def resume(run: StoredRun, options: LaunchOptions, progress: Progress, secrets: Secrets | None = None) -> None:
    """Drive the trials of a stored run that have not finished."""
    from xla_flags.compilers import one_try_per_install  # A tuning asks the compiler about each point.

    if secrets is None:
        secrets = Secrets()
    if run.record.notify:
        learn_urls(run.record.notify.variables, secrets)
    if options.retry_failed or not run.is_cancelled():
        _check_resumable(run)
    budget = run.budget()
    if options.retry_failed and budget and budget.is_spent:
        raise InputError(f"The run has spent its {budget.chip_hours:g} chip-hours. Add a larger --chip-hours to retry.")
    in_pod = isinstance(options.destination, InPod)
    with (
        one_try_per_install() as failed_installs,
        Lease(run) as lease,
        open_backend(run.record, run, in_pod=in_pod) as backend,
    ):
        already_reported = set(failed_installs)
        driver = Driver(run, strategy_for(run.record), backend, lease, secrets, progress)
        if options.retry_failed:
            driver.retry_failed()
        trials = [] if run.is_cancelled() else driver.next_trials()
        for version, reason in failed_installs.items():
            if version not in already_reported:
                progress.warn(f"{reason}\n  Left unchecked: the TPU flags of the trials that are still to run.")
        if trials:
            check_trials(run.record, trials, backend, secrets, options, progress)
        _drive(driver, options, progress)


def _check_resumable(run: StoredRun) -> None:
    """Refuse a run that only a newer slicebench can start trials of. It can still be read, and cancelled."""
    if run.record.unknown_settings:
        advice = "Upgrade slicebench to resume it."
        if any(isinstance(trainer_of(variant), MissingTrainer) for variant in run.record.variants):
            advice = "Install the package that adds that trainer, or upgrade slicebench, to resume it."
        raise InputError(
            f"The run {run.record.id} uses {', '.join(run.record.unknown_settings)}, which this slicebench does not "
            f"know. {advice}"
        )
    strategy_for(run.record).check_resumable()


def _drive(driver: Driver, options: LaunchOptions, progress: Progress) -> None:
    detached = isinstance(options.destination, Detach)
    if not driver.run.is_cancelled() and (trials := driver.next_trials()):
        most_left = driver.strategy.most_trials() - len(driver.outcomes)
        progress.say(describe_start(driver.run, trials, most_left, detached=detached))
        if detached:
            announce_limits_without_a_client(trials, progress)
    if detached:
        driver.send_all()
    else:
        driver.drive()
    store_conclusion(driver.run)
