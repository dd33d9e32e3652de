"""The reviewer's desk: the inbox, a ticket, and the ways to decide."""
