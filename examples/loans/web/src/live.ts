// Hooks that keep the answer to a subscription, and subscribe again when it ends.
import type { TypedDocumentNode } from "@graphql-typed-document-node/core";
import { print } from "graphql";
import { useEffect, useState } from "preact/hooks";
import type { ListChangeKind } from "./generated";
import { useSession } from "./service";

const RETRY_MS = 2000;

/** `value` stays while `trouble` says why it may be old, and while another is on its way. */
export type Live<T> = { value?: T; trouble?: string; isLoading: boolean };

function reason(error: unknown): string {
  const first: unknown = Array.isArray(error) ? error[0] : undefined;
  if (first instanceof Object && "message" in first) return String(first.message);
  return error instanceof CloseEvent && error.code === 4403 ? "the token is no longer valid; sign in again" : "the connection is lost";
}

/** Folds each message into a value, until one `isFinal`. After a new start, `fold` gets no earlier value. */
export function useLive<Data, Variables extends Record<string, unknown>, T>(
  subscription: TypedDocumentNode<Data, Variables>,
  variables: NoInfer<Variables>,
  fold: (earlier: T | undefined, data: Data) => T,
  isFinal?: (value: T) => boolean,
): Live<T> {
  const { socket } = useSession();
  const [live, setLive] = useState<Live<T>>({ isLoading: true });
  useEffect(() => {
    let stop: () => void;
    let isWanted = true;
    const again = (delay: number) => {
      const timer = isWanted ? setTimeout(start, delay) : undefined;
      stop = () => clearTimeout(timer);
    };
    const start = () => {
      let value: T | undefined;
      stop = socket.subscribe<Data>({ query: print(subscription), variables }, {
        next: ({ data, errors }) => {
          if (data) value = fold(value, data);
          if (isWanted) setLive({ value, trouble: errors?.[0]?.message, isLoading: false });
        },
        error: (error) => {
          if (isWanted) setLive((before) => ({ ...before, trouble: reason(error), isLoading: false }));
          again(RETRY_MS);
        },
        // The service completes a subscription after an hour, and when it shuts down.
        complete: () => (value !== undefined && isFinal?.(value)) || again(0),
      });
    };
    setLive((before) => ({ ...before, isLoading: true }));
    start();
    return () => {
      isWanted = false;
      stop();
    };
  }, [socket, JSON.stringify(variables)]);
  return live;
}

// ANCHOR: fold
type Change = { kind: ListChangeKind; key?: string | null; entries: { key: string; cursor: string }[] };

/** The last message of a live list, with all of the list's entries in place of its own. */
export function applyChange<C extends Change>(earlier: C | undefined, { list: change }: { list: C }): C {
  const kept = change.kind === "RESET" ? [] : (earlier?.entries ?? []).filter(({ key }) => key !== change.key);
  return { ...change, entries: [...kept, ...change.entries].sort((a, b) => (a.cursor < b.cursor ? -1 : 1)) };
}
// ANCHOR_END: fold
