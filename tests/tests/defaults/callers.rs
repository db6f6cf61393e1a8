//! Who may call a policy, and what the chart and a team may reach.

mod health;
mod reach;
mod role;
mod tokens;
