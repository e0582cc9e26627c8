"""Makes Python import a project's modules from the working copy of its snapshot.

An editable install names the live project by its absolute path, and so may a
script. Python loads this file at its start, since it is first in PYTHONPATH.
"""

import os
import sys


def _frozen(path, live, copy):
    """Returns the copy's own file or directory for a path into the project, or None."""
    real = os.path.realpath(path)
    if not (real + "/").startswith(live + "/"):
        return None
    there = copy + real[len(live):]
    if os.path.exists(there) and os.path.realpath(there) == there:
        return there
    return None


def _redirect(live, copy):
    def path_hook(entry):
        there = _frozen(entry, live, copy)
        for hook in sys.path_hooks if there else []:
            try:
                return hook(there)
            except ImportError:
                pass
        raise ImportError(entry)

    class Finder:
        """Corrects the finders that some editable installs add, which know their modules' files."""

        @staticmethod
        def find_spec(name, path=None, target=None):
            for finder in sys.meta_path[sys.meta_path.index(Finder) + 1:]:
                if not hasattr(finder, "find_spec"):
                    return None
                spec = finder.find_spec(name, path, target)
                if spec is None:
                    continue
                there = spec.has_location and _frozen(spec.origin, live, copy)
                if not there:
                    return spec
                from importlib.util import spec_from_file_location

                return spec_from_file_location(name, there)
            return None

    # setuptools' finder looks whether the live file exists, which it may not any more.
    for name, module in list(sys.modules.items()):
        mapping = getattr(module, "MAPPING", {}) if name.startswith("__editable__") else {}
        for package, path in mapping.items():
            mapping[package] = _frozen(path, live, copy) or path

    sys.path_hooks.insert(0, path_hook)
    sys.path_importer_cache.clear()
    sys.meta_path.insert(0, Finder)

    script = (getattr(sys, "argv", None) or [""])[0]
    if os.path.isfile(script) and _frozen(script, live, copy):
        sys.stderr.write("gpuqueue: warning: %s is the live file, not the snapshot's; name it by a relative path\n" % script)


def _load_the_next():
    """Loads the sitecustomize that this one hides, if there is one."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError:
        sys.modules["sitecustomize"] = this


if sys.version_info[0] >= 3:
    if os.environ.get("GPUQUEUE_PROJECT") and os.environ.get("GPUQUEUE_COPY"):
        _redirect(os.environ["GPUQUEUE_PROJECT"], os.environ["GPUQUEUE_COPY"])
    _load_the_next()
