"""Rendering a package's templates on top of the shared base."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from guard.report.charts import percent


class Pages:
    """The templates in `package`'s `templates` folder. They extend `base.html`, and every value is escaped.

    `parts.html` has macros for tiles, badges and messages; the filters are `percent` and `count`.
    """

    def __init__(self, package: str) -> None:
        self._environment = Environment(
            loader=ChoiceLoader([PackageLoader(package), PackageLoader("guard.report")]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._environment.filters |= {"percent": percent, "count": "{:,}".format}

    def render(self, template: str, /, **values: object) -> str:
        page = self._environment.get_template(template).render(values)
        # JSON allows half a surrogate pair, and UTF-8 does not.
        return page.encode(errors="replace").decode()
