"""The reviewer's pages: the inbox, a ticket, and the ways to decide."""
