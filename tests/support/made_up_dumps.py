"""Writes the text of an HLO dump around a few instructions."""


def dump_with(*lines, before="", name="jit_train_step"):
    body = "".join(f"  {line}\n" for line in ("%p = f32[2]{0} parameter(0)", *lines))
    header = f'HloModule {name}, is_scheduled=true\n\nFileNames\n1 "train.py"\n\n'
    return f"{header}{before}\nENTRY %main (p: f32[2]) -> f32[2] {{\n{body}}}\n"
