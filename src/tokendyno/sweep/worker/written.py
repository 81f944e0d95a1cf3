"""Learns which of the files that a launch names are written by the launch itself."""

from collections.abc import Mapping

from tokendyno.artifacts.launch_paths import paths_of, stamps_at
from tokendyno.base.files import Stamp, stamp_of
from tokendyno.base.outputs import Outputs, is_log
from tokendyno.launch.site import Site
from tokendyno.model.point import Launch


class OutputWatch:
    """It is made before a server starts."""

    def __init__(self, launch: Launch, site: Site) -> None:
        self._launch = launch
        self._site = site
        self._before = self._stamps(None)

    def learn(self) -> None:
        """Put down to the launch whatever has been written since the last look."""
        before, outputs, writer = self._before, self._outputs(), self._launch.shape
        earlier = {file: stamp for stamps in before.values() for file, stamp in stamps.items()}
        after = self._stamps(earlier)
        for path, stamps in after.items():
            changed = {
                f for f, stamp in stamps.items() if stamp != earlier.get(f) and not is_log(f)
            }
            is_new = not before.get(path) and earlier.keys().isdisjoint(stamps)
            if changed and path not in stamps and (is_new or outputs.has(path)):
                outputs.learn(path, writer, is_new=True, stamp=None)  # A whole folder.
                continue
            for file in changed - self._launch.sources.keys():
                # The stamp of a revision's copy says nothing of the working tree's file.
                left = None if self._site.workspace else stamps[file]
                outputs.learn(file, writer, is_new=file not in earlier, stamp=left)
        self._before = after

    def _outputs(self) -> Outputs:
        return Outputs(self._site.workspace or self._site.root)

    def _stamps(self, earlier: Mapping[str, Stamp] | None) -> dict[str, dict[str, Stamp]]:
        """Of each named path's files."""
        cwd, outputs, writer = self._site.root, self._outputs(), self._launch.shape

        def is_output(file: str) -> bool:
            is_written = earlier is not None and earlier.get(file) != stamp_of(cwd / file)
            return is_written or outputs.is_untouched(file, writer)

        paths = paths_of(self._launch, self._site.fleet, cwd, is_output)
        return {path: stamps_at(path, cwd) for path in paths}
