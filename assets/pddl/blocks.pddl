; Stacking blocks on a table, with one hand.
(define (domain blocks)
  (:requirements :adl)
  (:types block)
  (:predicates
    (on ?upper ?lower - block) ; ?upper lies directly on ?lower
    (on-table ?x - block)
    (holding ?x - block))

  ; There are no facts for a clear block or an empty hand. They follow from the others,
  ; so a problem cannot forget or contradict them.
  (:action pick-up
    :parameters (?block - block)
    :precondition (and (on-table ?block)
                       (forall (?other - block) (and (not (on ?other ?block)) (not (holding ?other)))))
    :effect (and (holding ?block) (not (on-table ?block))))

  (:action put-down
    :parameters (?block - block)
    :precondition (holding ?block)
    :effect (and (on-table ?block) (not (holding ?block))))

  (:action unstack
    :parameters (?block ?lower - block)
    :precondition (and (on ?block ?lower)
                       (forall (?other - block) (and (not (on ?other ?block)) (not (holding ?other)))))
    :effect (and (holding ?block) (not (on ?block ?lower))))

  (:action stack
    :parameters (?block ?lower - block)
    :precondition (and (holding ?block) (not (= ?block ?lower))
                       (forall (?other - block) (not (on ?other ?lower))))
    :effect (and (on ?block ?lower) (not (holding ?block)))))
