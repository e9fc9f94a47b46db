"""The operations that only Ascend has, and the facts about its cores that rules and the back end share."""
