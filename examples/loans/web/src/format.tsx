// How amounts, times, states and troubles are shown.
import type { Status } from "./generated";

const EUROS = new Intl.NumberFormat("en-IE", { style: "currency", currency: "EUR", maximumFractionDigits: 0 });
const TIME = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

export const euros = (amount: number | string): string => EUROS.format(Number(amount));

export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** A name such as OFFER_SENT_BACK, as words. */
export const words = (name: string): string => sentence(name.toLowerCase().replaceAll("_", " "));

export const Time = ({ at }: { at: string }) => <time dateTime={at}>{TIME.format(new Date(at))}</time>;

export const Badge = ({ status }: { status: Status }) => <span class={`badge ${status.toLowerCase()}`}>{words(status)}</span>;

export const Notice = ({ text }: { text?: string | false }) => (text ? <p class="notice" role="alert">{sentence(text)}.</p> : null);
