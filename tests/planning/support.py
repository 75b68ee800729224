"""A domain as people write them, and helpers that build problems."""

from playground.planning.definitions import read_domain, read_problem, read_whole_problem

LAMPS = """;; Lampes de l'atelier (déjà vu): a comment with a ( bracket, and (define (domain wrong))
(DEFINE (DOMAIN Lamps)
  (:requirements :strips :typing :negative-preconditions :action-costs)
  (:types Lamp Fan - Device Room)
  (:constants Hall - Room)
  (:predicates (LIT ?d - (either Lamp Fan)) (In ?d - Device ?r -Room) (Power))
  (:functions (total-cost) - number (effort ?d - Device))
  (:action Power_Up :parameters () :precondition (NOT (Power)) :effect (Power))
  (:action Switch-On ; needs power
    :parameters (?Device - Device)
    :precondition (AND (Power) (not (Lit ?Device)))
    :effect (and (Lit ?Device) (increase (total-cost) (effort ?Device)))))
"""
TWO_LAMPS = """(define (problem p) (:domain lamps) (:objects A B - lamp)
  (:init (in a hall) (= (effort a) 2) (not (lit b))) (:goal (and (lit a) (lit b)))
  (:metric minimize (total-cost)))"""


def lamps(text=TWO_LAMPS):
    return read_problem(text, read_domain(LAMPS))


def blocks_text(objects, init, goal):
    sections = f"(:objects {objects} - block) (:init {init}) (:goal (and {goal}))"
    return f"(define (problem p) (:domain blocks) {sections})"


def blocks(objects, init, goal):
    return read_whole_problem(blocks_text(objects, init, goal))


def endless_text(count=14):
    """A problem with no solution, and too many states to find that out."""
    names = [f"b{i}" for i in range(count)]
    return blocks_text(
        " ".join(names), " ".join(f"(on-table {name})" for name in names), "(on b0 b1) (on b1 b0)"
    )
