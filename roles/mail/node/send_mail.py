#!/usr/bin/python3 -IS
"""Sends the cluster's mail through the site's SMTP server.

welcome             greets each user who has not been greeted
announce SUBJECT    sends standard input to every user
-s SUBJECT ADDRESS  as Slurm calls its MailProg; a user's name stands for that user's address
"""

from __future__ import annotations

import json
import os
import smtplib
import ssl
import sys
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path
from typing import Any

SETTINGS = Path("/etc/rackwright/mail.json")
PASSWORD = Path("/etc/rackwright/mail-password")
WELCOMED = Path("/var/lib/rackwright/welcomed")


def connect(settings: dict[str, Any]) -> smtplib.SMTP:
    where, context = (settings["server"], settings["port"]), ssl.create_default_context()
    server: smtplib.SMTP
    if settings["encryption"] == "tls":
        server = smtplib.SMTP_SSL(*where, timeout=30, context=context)
    else:
        server = smtplib.SMTP(*where, timeout=30)
    if settings["encryption"] == "starttls":
        server.starttls(context=context)
    if settings["login"]:
        server.login(settings["login"], PASSWORD.read_text())
    return server


def message(settings: dict[str, Any], address: str, subject: str, text: str) -> EmailMessage:
    mail = EmailMessage()
    mail["From"] = settings["sender"]
    mail["To"] = address
    mail["Subject"] = " ".join(subject.split())
    mail["Date"] = formatdate(localtime=True)
    mail["Message-ID"] = make_msgid(domain=settings["sender"].partition("@")[2])
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(text)
    return mail


def unwelcomed(settings: dict[str, Any]) -> list[str]:
    done = set(WELCOMED.read_text().split()) if WELCOMED.exists() else set()
    return [name for name in settings["addresses"] if name not in done]


def welcome(settings: dict[str, Any]) -> None:
    refused = []
    with connect(settings) as server, WELCOMED.open("a") as record:
        for name in unwelcomed(settings):
            # In these two texts, a NUL stands for the user's name.
            text = settings["welcome"].replace("\0", name)
            config = settings["ssh_config"].replace("\0", name)
            mail = message(settings, settings["addresses"][name], settings["subject"], text)
            mail.add_attachment(config, filename="ssh_config.txt")
            try:
                server.send_message(mail)
            except smtplib.SMTPRecipientsRefused:
                refused.append(f"{name} ({mail['To']})")
                continue
            print(name, file=record, flush=True)
    if refused:
        sys.exit(f"the server refused mail for {', '.join(refused)}; correct email:")


def announce(settings: dict[str, Any], subject: str) -> None:
    text, refused = sys.stdin.read(), []
    with connect(settings) as server:
        for address in dict.fromkeys(settings["addresses"].values()):
            try:
                server.send_message(message(settings, address, subject, text))
            except smtplib.SMTPRecipientsRefused:
                refused.append(address)
    if refused:
        sys.exit(f"the server refused mail for {', '.join(refused)}")


def job_mail(settings: dict[str, Any], subject: str, recipients: str) -> None:
    addresses = [settings["addresses"].get(name, name) for name in recipients.split(",")]
    if addresses := [address for address in addresses if "@" in address]:
        text = f"{subject}\n\nMore: sacct -j {os.environ.get('SLURM_JOB_ID', 'JOB')}\n"
        with connect(settings) as server:
            server.send_message(message(settings, ", ".join(addresses), subject, text))


def main() -> None:
    settings = json.loads(SETTINGS.read_text())
    try:
        if sys.argv[1:] == ["welcome"]:
            welcome(settings)
        elif sys.argv[1:2] == ["announce"]:
            announce(settings, sys.argv[2])
        else:
            job_mail(settings, *sys.argv[2:4])
    except (OSError, ValueError) as error:
        sys.exit(f"no mail through {settings['server']}:{settings['port']}: {error}")


if __name__ == "__main__":
    main()
