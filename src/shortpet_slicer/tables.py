"""Between table and chart nodes and the library's tables. An undefined number is NaN in a node."""

import math
from collections.abc import Mapping
from typing import Any

import slicer
import vtk

from shortpet.core.arrays import Array
from shortpet.core.table import Cell, Column, Table
from shortpet_slicer.space import Node, add_node

_COLOURS = ((0.12, 0.44, 0.70), (0.88, 0.44, 0.10), (0.54, 0.58, 0.63))


def fill_table(node: Node, table: Table) -> Node:
    was_modifying = node.StartModify()
    node.RemoveAllColumns()
    node.SetUseColumnTitleAsColumnHeader(True)
    for column in table.columns:
        array = vtk.vtkStringArray() if column.text else vtk.vtkDoubleArray()
        array.SetName(column.name)
        for cell in table[column.name]:
            array.InsertNextValue(
                str(cell or "") if column.text else math.nan if cell is None else cell
            )
        node.AddColumn(array)
        node.SetColumnTitle(column.name, column.title)
        node.SetColumnUnitLabel(column.name, column.unit)
        node.SetColumnDescription(column.name, column.description)
    node.SetLocked(True)
    node.EndModify(was_modifying)
    return node


def add_table(scene: Any, table: Table, name: str) -> Node:
    return fill_table(add_node(scene, "Table", name), table)


def _cell(value: str | float) -> Cell:
    return (value or None) if isinstance(value, str) else value if math.isfinite(value) else None


def table_of(node: Node) -> Table:
    arrays = {
        node.GetColumnName(n): node.GetTable().GetColumn(n)
        for n in range(node.GetNumberOfColumns())
    }
    columns = [
        Column(
            name,
            node.GetColumnTitle(name),
            node.GetColumnUnitLabel(name),
            node.GetColumnDescription(name),
            not array.IsNumeric(),
        )
        for name, array in arrays.items()
    ]
    rows = [
        {name: _cell(array.GetValue(row)) for name, array in arrays.items()}
        for row in range(node.GetNumberOfRows())
    ]
    return Table(node.GetName(), columns, rows)


def draw_chart(
    scene: Any,
    role: str,
    title: str,
    axes: tuple[str, str],
    lines: Mapping[str, tuple[Array, Array]],
    points: Mapping[str, tuple[Array, Array]],
) -> Node:
    """The scene has one chart for each `role`, which is drawn anew."""
    chart = scene.GetFirstNode(role, "vtkMRMLPlotChartNode") or add_node(scene, "PlotChart", role)
    for series in [
        chart.GetNthPlotSeriesNode(n) for n in range(chart.GetNumberOfPlotSeriesNodes())
    ]:
        for old in filter(None, (series and series.GetTableNode(), series)):
            scene.RemoveNode(old)
    chart.RemoveAllPlotSeriesNodeIDs()
    columns, style = (
        [Column(name, axis, "", axis) for name, axis in zip("xy", axes, strict=True)],
        slicer.vtkMRMLPlotSeriesNode,
    )
    for index, (name, (x, y)) in enumerate({**lines, **points}.items()):
        rows = [
            {"x": float(a), "y": float(b)}
            for a, b in zip(x, y, strict=True)
            if math.isfinite(a + b)
        ]
        series = scene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", name)
        series.SetAndObserveTableNodeID(
            add_table(scene, Table(name, columns, rows), f"{role}: {name}").GetID()
        )
        series.SetXColumnName("x")
        series.SetYColumnName("y")
        series.SetPlotType(style.PlotTypeScatter)
        series.SetLineStyle(style.LineStyleSolid if name in lines else style.LineStyleNone)
        series.SetMarkerStyle(style.MarkerStyleNone if name in lines else style.MarkerStyleCircle)
        series.SetColor(*_COLOURS[index % len(_COLOURS)])
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle(title)
    chart.SetXAxisTitle(axes[0])
    chart.SetYAxisTitle(axes[1])
    return chart
