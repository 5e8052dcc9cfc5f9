// The JSON that each route returns, as `console/queries` writes it. Positions, versions and times are strings.

interface Answers {
  map: { parts: Part[]; links: [number, number][] };
  traffic: { head: string; records: number; is_estimate: boolean; counts: Record<string, number> };
  progress: {
    now: string;
    head: string;
    consumers: Consumer[];
    letters: number;
    has_more_letters: boolean;
    rewind: { position: string; time: string; text: string } | null;
  };
  log: Listing;
  history: Listing;
  causes: {
    causes: Entry[];
    subject: Entry;
    effects: Entry[];
    has_more_causes: boolean;
    is_cut: boolean;
    window: number;
  };
  deadlines: { pending: Pending[]; next: string | null };
  nodes: {
    is_cluster: boolean;
    databases: string[];
    nodes: { id: string; is_this: boolean; is_reachable: boolean }[];
    partitions: { holder: string | null; epoch: string | null }[];
  };
  letters: { letters: Letter[]; has_more: boolean };
}

interface Part {
  key: string;
  kind: string;
  name: string;
  events: [key: string, name: string][];
  consumers: string[];
  has_history: boolean;
}

interface Consumer {
  name: string;
  position: string;
  lag: string;
  parked: number;
  letters: number;
  trouble: string | null;
}

type EntityId = { tenant: string | null; kind: string; owner: string; id: string };

type Intent =
  | { kind: "send"; command: string; owner: string; id: string; is_aggregate: boolean; payload: string }
  | { kind: "set_deadline"; name: string; at: string; payload: string }
  | { kind: "cancel_deadline"; name: string }
  | { kind: "finish" };

interface Entry {
  position: string;
  kind: string;
  owner: string;
  id: string;
  name: string;
  tenant: string | null;
  entity: EntityId | null;
  version: string | null;
  payload: string;
  intents: Intent[];
  intents_left_out: number;
  stamp: {
    time: string;
    cause: string | null;
    command: string | null;
    command_id: string | null;
    principal: string | null;
    correlation_id: string;
    trace_id: string;
  } | null;
}

interface Listing {
  entries: Entry[];
  last: string;
  older: string | null;
  newer: string | null;
  partition: number | null;
}

interface Pending {
  at: string;
  name: string;
  tenant: string | null;
  saga: EntityId | null;
  set_by: string | null;
  partition: number;
}

interface Letter {
  consumer: string;
  record: Entry;
  reason: string;
  time: string;
  attempts: number;
  parks_its_key: boolean;
  retry_at: string | null;
}
