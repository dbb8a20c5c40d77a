"""Noise that varies, in a model file."""

import numpy as np

from ordinate.design.layout import Layout
from ordinate.fitted.predictive.noise import JointFit, Learned, Noise
from ordinate.fitted.predictive.shape import Form, Shape
from ordinate.model.file import schema
from ordinate.model.file.design import check_design, restored_design, stored_design
from ordinate.model.file.matrices import require, restored_array, restored_triangle, stored_factor
from ordinate.model.file.twins import restored_as, stored_as
from ordinate.model.frames import strict


def stored_noise(noise: Noise) -> schema.Noise:
    return stored_as(
        schema.Noise,
        noise,
        design=stored_design(noise.design),
        joint=noise.joint and _stored_joint(noise.joint),
        learned=noise.learned and _stored_learned(noise.learned),
        levels={column: list(levels) for column, levels in noise.layout.levels.items()},
        all_levels=noise.layout.all_levels,
        columns=list(noise.layout.names),
        errors=strict(noise.errors),
        df=float(noise.df),
        unit=float(noise.unit),
    )


def restored_noise(saved: schema.Noise) -> Noise:
    design, size = restored_design(saved.design), len(saved.columns)
    check_design(design)
    layout = Layout(design, {column: tuple(own) for column, own in saved.levels.items()}, saved.all_levels)
    layout.check_width(size)
    is_alike = list(layout.names) == saved.columns and set(saved.ranges) <= set(design.ranged)
    require(is_alike and not design.formula.groupings, "the noise's list of columns")
    return restored_as(
        Noise,
        saved,
        layout=layout,
        estimates=restored_array(saved.estimates, size),
        errors=restored_array(saved.errors, size),
        joint=saved.joint and _restored_joint(saved.joint, size),
        learned=saved.learned and _restored_learned(saved.learned),
    )


def _stored_joint(joint: JointFit) -> schema.JointFit:
    columns, factor = np.flatnonzero(joint.triangle.kept), stored_factor(joint.triangle.factor)
    return stored_as(schema.JointFit, joint, factor_columns=columns, factor=factor)


def _restored_joint(saved: schema.JointFit, size: int) -> JointFit:
    triangle = restored_triangle(saved.factor, saved.factor_columns, size)
    return restored_as(JointFit, saved, triangle=triangle, spare=restored_array(saved.spare, size))


def _stored_learned(learned: Learned) -> schema.Learned:
    shape = stored_as(schema.Shape, learned.shape, form=stored_as(schema.Form, learned.shape.form))
    return stored_as(schema.Learned, learned, shape=shape)


def _restored_learned(saved: schema.Learned) -> Learned:
    own, size = saved.shape, len(saved.shape.knots)
    is_rising = size and (np.diff(own.knots) > 0).all()
    require(is_rising and (own.form.is_floored or own.form.power == 1), "the shape of the noise")
    shape = restored_as(
        Shape,
        own,
        form=restored_as(Form, own.form),
        knots=restored_array(own.knots, size),
        shifts=restored_array(own.shifts, size),
        stretches=restored_array(own.stretches, size),
        zeros=None if own.zeros is None else restored_array(own.zeros, size),
    )
    return restored_as(Learned, saved, shape=shape)
