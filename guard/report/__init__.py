"""Self-contained HTML pages: one base template, one style sheet, and charts as inline SVG."""

from guard.report.charts import Bar, Point, Series, bar_chart, line_chart, percent, stacked_chart
from guard.report.page import Pages

__all__ = ["Bar", "Pages", "Point", "Series", "bar_chart", "line_chart", "percent", "stacked_chart"]
