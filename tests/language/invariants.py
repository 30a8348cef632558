"""What must hold of any text's build, however mangled the text."""

import f3l


def checked_build(text):
    build = f3l.compile_text(text)
    failed = [error.feature for error in build.errors if error.feature is not None]
    assert len(failed) == len(set(failed))
    assert not build.configs.keys() & failed
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for error in (*build.errors, *build.warnings):
        assert 1 <= error.line <= len(lines)
        assert 1 <= error.column <= len(lines[error.line - 1]) + 1
        assert str(error).replace("\n", "").isprintable()
    for name, config in build.configs.items():
        assert config.name == name
        assert f3l.FeatureConfig.from_json(config.to_json()) == config
    return build
