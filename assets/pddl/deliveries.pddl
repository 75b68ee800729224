; Carrying parcels between places, in trucks that drive on roads.
(define (domain deliveries)
  (:requirements :typing :disjunctive-preconditions)
  (:types truck parcel place)
  (:predicates
    (road ?a ?b - place) ; it can be driven both ways
    (at ?thing - (either truck parcel) ?place - place)
    (loaded ?parcel - parcel ?truck - truck))

  (:action load
    :parameters (?parcel - parcel ?truck - truck ?place - place)
    :precondition (and (at ?parcel ?place) (at ?truck ?place))
    :effect (and (loaded ?parcel ?truck) (not (at ?parcel ?place))))

  (:action unload
    :parameters (?parcel - parcel ?truck - truck ?place - place)
    :precondition (and (loaded ?parcel ?truck) (at ?truck ?place))
    :effect (and (at ?parcel ?place) (not (loaded ?parcel ?truck))))

  (:action drive
    :parameters (?truck - truck ?start ?end - place)
    :precondition (and (at ?truck ?start) (or (road ?start ?end) (road ?end ?start)))
    :effect (and (at ?truck ?end) (not (at ?truck ?start)))))
