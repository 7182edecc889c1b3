//! A ring node: generates tasks, evens them out with the others, and mines its share.
//!
//! # A round
//!
//! 1. The node generates 1 to 1,000 tasks and sends its count clockwise, all the way round.
//! 2. While counts circulate, it mines only tasks that it is sure to keep.
//! 3. With every count in, it computes the same [`plan`] as every other node, and sends the batches
//!    that the plan asks of it. A batch is relayed to its receiver, and changes owner once.
//! 4. Under `speed`, a node whose queue runs dry pulls, until a pull comes back empty.
//! 5. When its share is mined it reports to the registry and starts the next round at once.
//!
//! A round cannot end anywhere until every node has begun it, so nodes are at most one round apart.
//!
//! # Repair
//!
//! Any fault makes the registry wire the ring anew. A node then stops balancing, says which tasks it
//! holds, and waits for orders. These bring any tasks that nobody holds, and begin the current round
//! again from step 1, with whatever is in each queue. Starting and resuming are the same message.

mod glimpses;
mod machine;
mod output;
pub mod plan;
mod queue;
mod round;
mod state;

pub use output::BLOCKED_AFTER;
pub use state::{Effect, Event, RingNode};
