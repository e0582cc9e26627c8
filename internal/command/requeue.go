package command

// Requeue makes running tasks give way.
const Requeue Verb = "requeue"
