"""Find, at a launch, the params and the sizes that would make a trial fail."""

from benchmarks.checks.params import check_params
from benchmarks.checks.static import Finding
from benchmarks.planning.plan import Plan


def refused_params(plan: Plan) -> list[str]:
    """Return a message for each param that is sure to be refused. This is quick enough for a dry run."""
    messages: dict[str, None] = {}
    for variant in plan.variants:
        for finding in check_params(variant, plan.recipe.check).findings:
            if finding.severity == "error":
                messages[finding.message] = None
    return list(messages)


def param_and_memory_findings(plan: Plan) -> list[Finding]:
    """Return, each once, what `slicebench check` finds in the params and the memory of the variants."""
    from benchmarks.checks.memory import check_memory

    findings: list[Finding] = []
    for variant in plan.variants:
        params = check_params(variant, plan.recipe.check)
        findings += params.findings
        for finding in check_memory(variant, plan.recipe.check, params.has_params_elsewhere).findings:
            if len(plan.variants) > 1:
                finding = finding.model_copy(update={"message": f"{variant.name}: {finding.message}"})
            findings.append(finding)
    return list(dict.fromkeys(findings))
