-- Run once by a superuser. Neither role is one.
\getenv store_password STORE_PASSWORD
\getenv views_password VIEWS_PASSWORD
CREATE ROLE scorestream LOGIN PASSWORD :'store_password';
CREATE ROLE grafana LOGIN PASSWORD :'views_password';
CREATE DATABASE scorestream OWNER scorestream;
