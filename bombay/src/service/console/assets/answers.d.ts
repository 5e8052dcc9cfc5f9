// The JSON that each route returns, as `console/queries` writes it. Positions, versions and times are strings.

interface Answers {
  map: { parts: Part[]; links: [number, number][]; databases: string[] };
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
  matches: { entries: Entry[]; head: string; older: string | null };
  history: Listing;
  activity: {
    slot_seconds: number;
    slot_count: number;
    open_seconds: number;
    slots: Slot[];
    commands: Command[];
    gap: string | null;
  };
  search: {
    record: Entry | null;
    correlation: string | null;
    entities: { entity: EntityId; database: string; is_exact: boolean }[];
    rows: Row[];
    has_more: boolean;
    gaps: string[];
  };
  entity: {
    is_workflow: boolean;
    version: string;
    partition: number;
    is_purged: boolean;
    rows: Row[];
    deadlines: Pending[];
    related: Related[];
    letters: Letter[];
    timeline: Timeline | null;
  };
  state: { version: string; time: string | null; has_ended: boolean; text: string };
  workflows: { instances: { entity: EntityId; status: string; outcome: string | null }[]; next: string | null };
  tenants: {
    databases: { name: string; figures: { head: string; format: number; letters: number } | null }[];
    tenants: { name: string; database: string; state: string }[];
    has_more: boolean;
  };
  actions: { actions: RecordedAction[]; has_more: boolean };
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
  is_paused: boolean;
  mirror: { service: string; offer: string; has_converged: boolean } | null;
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
}

interface Pending {
  at: string;
  name: string;
  tenant: string | null;
  saga: EntityId | null;
  set_by: string | null;
}

interface Letter {
  consumer: string;
  record: Entry;
  row: string | null;
  reason: string;
  time: string;
  attempts: number;
  parks_its_key: boolean;
  retry_at: string | null;
}

interface Figures {
  accepted: number;
  refused: number;
  failed: number;
  median_ms: number | null;
  p99_ms: number | null;
}

interface Slot extends Figures {
  age: number;
  lag: number;
}

interface Command extends Figures {
  target: string;
  name: string;
  last_refusal: [time: string, reason: string] | null;
  last_failure: [time: string, reason: string] | null;
}

interface Row {
  tenant: string | null;
  projection: string;
  key: string;
  text: string;
}

interface Related {
  entity: EntityId;
  is_workflow: boolean;
  status: string | null;
  details: string[];
}

interface Timeline {
  status: string;
  outcome: string | null;
  input: string;
  began: string | null;
  ended: string | null;
  cancelled: string | null;
  parent: EntityId | null;
  steps: Step[];
  steps_left_out: number;
}

interface Step {
  number: string;
  title: string;
  target: EntityId | null;
  began: string;
  ended: string | null;
  until: string | null;
  status: string;
  outcome: string | null;
  position: string;
  letter: number | null;
}

interface RecordedAction {
  time: string;
  id: string;
  principal: string;
  database: string;
  action: string;
  subject: string;
  outcome: string | null;
  has_failed: boolean;
}

// What is posted to `actions`, as `console/actions` reads it.

type Letters = "all" | { of: string } | { listed: { consumer: string; position: string }[] };

type Action =
  | { retry: Letters }
  | { discard: Letters }
  | { pause: string }
  | { resume: string }
  | { rebuild: { projection: string; force: boolean } }
  | { cancel: { tenant: string | null; workflow: string; key: string } };
